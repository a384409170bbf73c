// The rewrites that were decided by timing.

import { html } from "foldry/vendor.js";
import { count, duration, interval, ratio } from "foldry/format.js";
import { Badge, Card, Fold, Table } from "foldry/widgets.js";
import { Bars } from "foldry/report/plots.js";

const MOST_BARS = 10;
const COLUMNS = ["Rule", "Region", "#Places", "Variant", "#Before", "#After", "#Speedup"];

export function Choices({ choices }) {
  const sorted = choices.toSorted((a, b) => b.saved_ms - a.saved_ms);
  const kept = sorted.filter((choice) => choice.chosen);
  const groups = kept
    .slice(0, MOST_BARS)
    .map(({ rule, region, saved_ms }) => ({ name: `${rule} · ${region}`, after: saved_ms }));
  const rows = () =>
    sorted.flatMap((choice) =>
      choice.trials.map(
        (trial, n) => html`
    <tr>
      <td>${n === 0 && html`<code>${choice.rule}</code>`}</td>
      <td>${n === 0 && choice.region}</td>
      <td class="number">${n === 0 && count(choice.count)}</td>
      <td>${trial.variant} ${trial.variant === choice.chosen && html`<${Badge} tone="good">kept<//>`}</td>
      <td class="number">${duration(trial.before_ms)}</td>
      <td class="number">${duration(trial.after_ms)}</td>
      <td class="number" title="95% interval ${interval(trial.speedup)}">${ratio(trial.speedup.ratio)}</td>
    </tr>`,
      ),
    );
  return html`
    <${Card} title="Measured choices" hint="Alternatives were timed in ${count(choices.length)} kinds of region, and paid in ${count(kept.length)}. The bars are the time that each saves in one run.">
      ${kept.length > 0 && html`<${Bars} label="Time saved" groups=${groups} series=${["after"]} format=${duration} />`}
      <${Fold} summary="Every trial"><${Table} label="Trials" columns=${COLUMNS}>${rows()}<//><//>
    <//>`;
}
