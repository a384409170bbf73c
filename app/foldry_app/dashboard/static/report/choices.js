// The rewrites that were decided by timing.

import { html } from "foldry/vendor.js";
import { count, duration, interval, plural, ratio } from "foldry/format.js";
import { Badge, Card, Fold, Table } from "foldry/widgets.js";
import { Bars } from "foldry/report/plots.js";

const MOST_BARS = 10;
const COLUMNS = ["Rule", "Region", "#Places", "Variant", "#Before", "#After", "#Speedup"];

export function Choices({ choices }) {
  const sorted = choices.toSorted((a, b) => b.saved_ms - a.saved_ms);
  // A variant that is the default stays unless it loses, so it can be kept without a gain.
  const paid = sorted.filter((choice) => choice.saved_ms > 0);
  const groups = paid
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
  const outcome = paid.length ? `${count(paid.length)}. A bar is the time saved in one run` : "none";
  const hint = `Alternatives were timed in ${plural(choices.length, "kind")} of region, and paid in ${outcome}.`;
  const bars = html`<${Bars} label="Time saved" groups=${groups} series=${["after"]} format=${duration} />`;
  return html`
    <${Card} title="Measured choices" hint=${hint}>
      ${paid.length > 0 && bars}
      <${Fold} summary="Every trial"><${Table} label="Trials" columns=${COLUMNS}>${rows()}<//><//>
    <//>`;
}
