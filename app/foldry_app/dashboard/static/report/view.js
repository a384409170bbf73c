// A report: the verdict, and then why.

import { html } from "foldry/vendor.js";
import { count, duration } from "foldry/format.js";
import { Card, Notice } from "foldry/widgets.js";
import { Choices } from "foldry/report/choices.js";
import { Diff } from "foldry/report/diff.js";
import { BeforeAndAfter, Latencies, Legend } from "foldry/report/plots.js";
import { Precision } from "foldry/report/precision.js";
import { Refusals, Rewrites } from "foldry/report/rewrites.js";
import { Verdict } from "foldry/report/verdict.js";

function Timing({ timing: { before, after, rounds, input_shapes } }) {
  const shapes = Object.entries(input_shapes).map(([name, shape]) => `${name} [${shape.join("×")}]`);
  const rows = [
    { label: "Before", series: "before", ...before },
    { label: "After", series: "after", ...after },
  ];
  return html`
    <${Card} title="Latency"
      hint="${count(rounds)} interleaved runs each; the line is the median. ${shapes.slice(0, 4).join(", ")}">
      <${Latencies} rows=${rows} />
    <//>`;
}

const Operators = ({ title, hint, before, after, format }) =>
  Object.keys({ ...before, ...after }).length > 0 &&
  html`
    <${Card} title=${title} hint=${hint} tools=${html`<${Legend} />`}>
      <${BeforeAndAfter} label=${title} before=${before} after=${after} format=${format} />
    <//>`;

function Fallbacks({ after }) {
  const kinds = Object.entries(after.cpu_nodes).map(([kind, nodes]) => `${kind} (${nodes.length})`);
  return (
    kinds.length > 0 &&
    html`
    <${Notice} title="Some nodes fell back to the CPU">
      ${count(after.gpu_nodes)} ran on the GPU. On the CPU: ${kinds.join(", ")}.
    <//>`
  );
}

/** `children` are the buttons beside the verdict. */
export function Report({ report, texts, children }) {
  const { timing, before, after, notes } = report;
  return html`
    <${Verdict} report=${report}>${children}<//>
    ${timing && html`<${Fallbacks} after=${timing.after} /><${Timing} timing=${timing} />`}
    ${report.precision && html`<${Precision} precision=${report.precision} budget=${report.options.max_error} />`}
    <div class="halves">
      <${Operators} title="Time by operator" hint="In the runtime, with its profiler on."
        before=${timing?.before.operator_ms} after=${timing?.after.operator_ms} format=${duration} />
      <${Operators} title="Nodes by operator" hint="In the file."
        before=${before.operators} after=${after.operators} format=${count} />
    </div>
    ${texts && html`<${Diff} before=${texts[0]} after=${texts[1]} />`}
    ${report.choices.length > 0 && html`<${Choices} choices=${report.choices} />`}
    <${Rewrites} rewrites=${report.rewrites} />
    <${Refusals} title="Rolled back" hint="These failed the check, and are not in the result."
      refusals=${report.rolled_back} />
    <${Refusals} title="Near misses" hint="These rules almost applied." refusals=${report.near_misses} />
    ${
      notes.length > 0 &&
      html`
      <${Card} title="Notes"><ul>${notes.map((note) => html`<li>${note}</li>`)}</ul><//>`
    }`;
}
