// What a reader wants first: how much faster, how close, how large, and where.

import { html } from "foldry/vendor.js";
import { bytes, count, duration, error, interval, plural, ratio } from "foldry/format.js";
import { Badge } from "foldry/widgets.js";

const change = (format, before, after) =>
  format(before) === format(after) ? format(after) : `${format(before)} → ${format(after)}`;

function headline({ timing, before, after, rewrites }) {
  if (timing) {
    const { speedup } = timing;
    const medians = change(duration, timing.before.median_ms, timing.after.median_ms);
    const title = {
      faster: `${ratio(speedup.ratio)} faster`,
      slower: `Slower: ${ratio(speedup.ratio)} the speed`,
    };
    return [
      title[speedup.verdict] ?? "No measurable change",
      `${medians} · 95% interval ${interval(speedup)}`,
    ];
  }
  const fewer = before.index_operations - after.index_operations;
  const changes = rewrites.reduce((sum, rewrite) => sum + rewrite.count, 0);
  return [fewer > 0 ? `${plural(fewer, "operation")} fewer` : plural(changes, "rewrite"), "Not timed"];
}

function size({ before, after }) {
  const both = (format, name) => change(format, before[name], after[name]);
  if (after.index_operations == null)
    return [`${both(count, "nodes")} nodes`, `${both(bytes, "weight_bytes")} of weights`];
  const buffers =
    after.buffer_bytes != null && before.buffer_bytes != null && `${both(bytes, "buffer_bytes")} of buffers`;
  return [`${both(count, "index_operations")} index operations`, buffers];
}

const Fact = ({ name, value, detail }) =>
  html`<div><dt>${name}</dt><dd>${value}</dd><dd class="hint">${detail}</dd></div>`;

export function Verdict({ report, children }) {
  const { timing, check } = report;
  const [title, detail] = headline(report);
  const [amount, weight] = size(report);
  const tone = { verified: "good", "within-budget": "good", "not-verified": "bad" }[check.verdict] ?? "warn";
  const altered = report.rewrites.filter((rewrite) => rewrite.changes_results).map(({ rule }) => rule);
  return html`
    <section class="card verdict">
      <header>
        <div>
          <h2 class=${timing?.speedup.verdict === "faster" ? "gain" : null}>${title}</h2>
          <p class="hint">${detail}</p>
        </div>
        <div class="row">${children}</div>
      </header>
      <dl>
        <${Fact} name="Largest error" value=${check.max_error == null ? "–" : error(check.max_error)}
          detail="relative to the largest output" />
        <${Fact} name="Size" value=${amount} detail=${weight} />
        ${
          timing &&
          html`
          <${Fact} name="Host" value=${timing.host.processor}
            detail="${timing.host.device} · ${plural(timing.host.threads, "thread")} · ${timing.host.runtime}" />`
        }
        <${Fact} name="Result"
          value="${report.after.format}${report.after.opset ? `, opset ${report.after.opset}` : ""}"
          detail="made in ${duration(report.seconds * 1000)}" />
      </dl>
      <p class="check">
        <${Badge} tone=${tone}>${check.verdict.replaceAll("-", " ")}<//> ${check.summary}
        ${altered.length > 0 && ` As asked for, ${altered.join(" and ")} changed the results.`}
      </p>
    </section>`;
}
