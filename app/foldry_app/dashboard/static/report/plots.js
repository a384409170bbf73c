// Plots, drawn by Observable Plot at the width that they have.

import * as lib from "foldry/vendor.js";
import { duration } from "foldry/format.js";

const { html, useEffect, useRef } = lib;
const MOST_BARS = 8;
const colour = ({ series }) => `var(--${series})`;
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** `options` gives a plot's options for a width; `label` says the same in words. */
export function Plot({ label, options }) {
  const holder = useRef(null);
  useEffect(() => {
    let drawn = 0;
    const observer = new ResizeObserver(([{ target, contentRect }]) => {
      const { width } = contentRect;
      if (!width || width === drawn) return;
      drawn = width;
      const plot = lib.plot({ width, style: { font: "inherit", overflow: "visible" }, ...options(width) });
      plot.setAttribute("aria-hidden", "true");
      requestAnimationFrame(() => target.replaceChildren(plot));
    });
    observer.observe(holder.current);
    return () => observer.disconnect();
  }, [label]);
  return html`<div class="plot" role="img" aria-label=${label} ref=${holder} />`;
}

export const Legend = () =>
  html`<p class="legend hint"><span class="before">Before</span><span class="after">After</span></p>`;

export function Latencies({ rows }) {
  // One stray run must not squeeze the rest into a corner.
  const edge = Math.max(...rows.map((row) => Math.min(row.runs_ms.at(-1) ?? Infinity, row.p90_ms * 1.25)));
  const runs = rows.flatMap((row, y) =>
    row.runs_ms.map((ms, n) => ({ ms, series: row.series, y: y + (((n * 0.618) % 1) - 0.5) * 0.4 })),
  );
  const names = (width) => rows.map((row) => clip(row.label, width < 500 ? 10 : 28));
  const options = (width) => ({
    height: 40 + 62 * rows.length,
    marginLeft: 16 + 7 * Math.max(...names(width).map((name) => name.length)),
    marginTop: 4,
    x: {
      domain: [0, edge * 1.05],
      grid: true,
      ticks: width / 130,
      tickFormat: duration,
      tickSize: 0,
      label: null,
      clamp: true,
    },
    y: { domain: [rows.length - 0.6, -0.7] },
    marks: [
      lib.axisY(
        rows.map((_, y) => y),
        { tickFormat: (y) => names(width)[y], tickSize: 0, label: null },
      ),
      lib.dot(runs, { x: "ms", y: "y", r: 2.5, fill: colour, fillOpacity: 0.55 }),
      lib.ruleX(rows, { x: "median_ms", y1: (_, y) => y - 0.3, y2: (_, y) => y + 0.3, strokeWidth: 1.5 }),
      lib.text(rows, {
        x: "median_ms",
        y: (_, y) => y - 0.45,
        text: (row) => duration(row.median_ms),
        fontWeight: 600,
      }),
    ],
  });
  const label = rows
    .map((row) => `${row.label}: median ${duration(row.median_ms)}, 90% within ${duration(row.p90_ms)}.`)
    .join(" ");
  return html`<${Plot} label=${label} options=${options} />`;
}

/** `groups` each have a name, and a value for each of `series`. */
export function Bars({ label, groups, series, format }) {
  const bars = groups.flatMap((group, place) =>
    series.map((name) => ({ place, series: name, value: group[name] })),
  );
  const at = { x: "value", y: "series", fy: "place" };
  const options = (width) => {
    const names = groups.map(({ name }) => clip(name, Math.floor(width / 19)));
    return {
      height: groups.length * (12 + 13 * series.length),
      marginTop: 0,
      marginBottom: 0,
      marginRight: 60,
      marginLeft: 12 + 7 * Math.max(...names.map((name) => name.length)),
      x: { axis: null, domain: [0, Math.max(...bars.map(({ value }) => value)) || 1] },
      y: { axis: null, domain: series, padding: 0.08 },
      fy: { label: null, axis: "left", tickFormat: (place) => names[place], padding: 0.3 },
      marks: [
        lib.barX(bars, { ...at, fill: colour, rx: 2 }),
        lib.text(bars, {
          ...at,
          text: ({ value }) => format(value),
          textAnchor: "start",
          dx: 5,
          fontSize: 11,
        }),
      ],
    };
  };
  const words = groups.map(
    (group) => `${group.name} ${series.map((name) => format(group[name])).join(" to ")}`,
  );
  return html`<${Plot} label="${label}: ${words.join(", ")}" options=${options} />`;
}

export function BeforeAndAfter({ label, before, after, format }) {
  const [old, now] = [before, after].map((amounts) => new Map(Object.entries(amounts)));
  const [oldTotal, total] = [old, now].map(
    (amounts) => [...amounts.values()].reduce((a, b) => a + b, 0) || 1,
  );
  const share = (group) => Math.max(group.before / oldTotal, group.after / total);
  const groups = [...new Set([...old.keys(), ...now.keys()])]
    .map((name) => ({ name, before: old.get(name) ?? 0, after: now.get(name) ?? 0 }))
    .sort((a, b) => share(b) - share(a));
  if (groups.length > MOST_BARS + 1) {
    const rest = groups.splice(MOST_BARS);
    const sum = (series) => rest.reduce((total, group) => total + group[series], 0);
    groups.push({ name: `${rest.length} others`, before: sum("before"), after: sum("after") });
  }
  return html`<${Bars} label=${label} groups=${groups} series=${["before", "after"]} format=${format} />`;
}
