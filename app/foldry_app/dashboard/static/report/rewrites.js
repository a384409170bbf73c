// The rules that applied, and those that did not.

import { html } from "foldry/vendor.js";
import { count, plural } from "foldry/format.js";
import { Badge, Card, Fold, Table } from "foldry/widgets.js";
import { Drawing } from "foldry/report/drawing.js";

const OPEN_AT_FIRST = 3;

const Places = ({ at, count: total }) => html`
  <span class="places">
    ${[...new Set(at)].map((place) => html`<code>${place}</code> `)}
    ${total > at.length && `and ${count(total - at.length)} more`}
  </span>`;

function Rewrite({ rewrite, open }) {
  const { rule, drawing } = rewrite;
  const summary = html`
    <code>${rule}</code> <${Badge}>${plural(rewrite.count, "place")}<//>
    ${rewrite.changes_results && html` <${Badge} tone="warn">changes the results<//>`}
    ${drawing && html` <span class="hint">${drawing.summary}</span>`}`;
  return html`
    <${Fold} summary=${summary} open=${open}>
      ${
        drawing &&
        html`
        <div class="drawings">
          <${Drawing} title="Before" boxes=${drawing.before} />
          <${Drawing} title="After" boxes=${drawing.after} />
        </div>`
      }
      <p class="hint">At <${Places} ...${rewrite} /></p>
    <//>`;
}

export function Rewrites({ rewrites }) {
  // Folding only clears the way, so it comes last, and the widest rewrites first.
  const isFolding = ({ rule }) => rule.startsWith("fold.");
  const width = ({ drawing }) => drawing?.before.length ?? 0;
  const sorted = rewrites.toSorted((a, b) => isFolding(a) - isFolding(b) || width(b) - width(a));
  const hint = rewrites.length
    ? "By rule. A drawing shows the first place."
    : "No rule applied, so the model is as it was.";
  return html`
    <${Card} title="Rewrites" hint=${hint}>
      ${
        rewrites.length > 0 &&
        html`
        <div class="rules">
          ${sorted.map((rewrite, n) => html`<${Rewrite} rewrite=${rewrite} open=${n < OPEN_AT_FIRST} />`)}
        </div>`
      }
    <//>`;
}

export const Refusals = ({ title, hint, refusals }) =>
  refusals.length > 0 &&
  html`
  <${Card} title=${title} hint=${hint}>
    <${Table} label=${title} columns=${["Rule", "Reason", "At"]}>
      ${refusals.map(
        (refusal) => html`
        <tr>
          <td><code>${refusal.rule}</code></td>
          <td class="prose">${refusal.reason}</td>
          <td class="prose hint"><${Places} at=${refusal.at.slice(0, 1)} count=${refusal.count} /></td>
        </tr>`,
      )}
    <//>
  <//>`;
