// What a search under an error budget tried, and which layers it left in float.

import * as lib from "foldry/vendor.js";
import { count, error, plural, ratio } from "foldry/format.js";
import { Card, Fold, Table } from "foldry/widgets.js";
import { Plot } from "foldry/report/plots.js";

const { html } = lib;

function Points({ points, budget }) {
  const shown = points.filter((point) => point.error != null);
  const chosen = shown.filter((point) => point.chosen);
  const edge = Math.min(Math.max(budget, ...shown.map((point) => point.expected_error)) * 1.1, budget * 4);
  const speedups = shown.map((point) => point.speedup);
  const at = { x: "error", y: "speedup" };
  const colour = (point) => `var(--${point.within_budget ? "after" : "before"})`;
  const options = (width) => ({
    height: 260,
    marginLeft: 52,
    marginTop: 28,
    marginBottom: 40,
    x: { domain: [0, edge], clamp: true, ticks: width / 110, label: "Error", labelOffset: 36, insetLeft: 28 },
    y: {
      domain: [Math.min(1, ...speedups), Math.max(1.25, ...speedups)],
      grid: true,
      nice: true,
      ticks: 5,
      tickFormat: ratio,
      label: "Speedup",
      insetTop: 24,
      insetBottom: 8,
    },
    marks: [
      lib.ruleX([budget], { strokeDasharray: "4 3" }),
      lib.text(["budget"], { x: budget, frameAnchor: "top", dy: -14 }),
      lib.ruleY(shown, { y: "speedup", x1: "error", x2: "expected_error", stroke: colour }),
      lib.dot(shown, { ...at, r: 5, fill: colour, title: (point) => plural(point.layers, "layer") }),
      lib.dot(chosen, { ...at, r: 9 }),
      lib.text(chosen, { ...at, text: () => "chosen", dy: -18, fontWeight: 600 }),
    ],
  });
  const words = shown.map((point) => `${ratio(point.speedup)} at an error of ${error(point.error)}`);
  return html`<${Plot} label="Speed against error: ${words.join(", ")}" options=${options} />`;
}

const Layers = ({ title, layers, column, open }) =>
  layers.length > 0 &&
  html`
  <${Fold} summary="${title} (${count(layers.length)})" open=${open}>
    <${Table} label=${title} columns=${["Layer", "Operator", column]}>
      ${layers.map(
        (layer) => html`
        <tr>
          <td class="prose"><code>${layer.at}</code></td>
          <td>${layer.operator}</td>
          <td class="prose">${layer.variant ?? layer.reason}</td>
        </tr>`,
      )}
    <//>
  <//>`;

export function Precision({ precision, budget }) {
  const { points, layers, calibration_samples, judging_samples } = precision;
  const { agreement, cosine } = points.find((point) => point.chosen);
  const inFloat = layers.filter((layer) => !layer.variant);
  const hint = [
    `Calibrated on ${plural(calibration_samples, "sample")} and judged on ${count(judging_samples)} more.`,
    agreement != null && `Top-1 agreement ${(agreement * 100).toFixed(1)}%.`,
    cosine != null && `Cosine similarity ${cosine.toFixed(4)}.`,
    "A line reaches the error expected on other inputs. Grey points miss the budget or a floor.",
  ];
  return html`
    <${Card} title="Speed against error" hint=${hint.filter(Boolean).join(" ")}>
      <${Points} points=${points} budget=${budget} />
      <${Layers} title="Layers left in float" column="Reason" layers=${inFloat} open=${inFloat.length <= 8} />
      <${Layers} title="Layers in lower precision" column="Variant" layers=${layers.filter((layer) => layer.variant)} />
    <//>`;
}
