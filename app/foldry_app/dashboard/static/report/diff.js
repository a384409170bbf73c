// The original's text beside the result's.

import { html, structuredPatch, useMemo, useState } from "foldry/vendor.js";
import { count } from "foldry/format.js";
import { Card, Scroll } from "foldry/widgets.js";

const TEXT_FORMATS = ["onnxtxt", "mlir", "tvmscript", "jsonl"];
const ROWS_AT_ONCE = 300;
const LONGEST_LINE = 2000;

export const hasDiff = ({ before, after }) =>
  before.format === after.format && TEXT_FORMATS.includes(after.format);

/** Pairs each run of removed lines with the added ones that follow it. */
function rowsOf({ oldStart, newStart, lines }) {
  const rows = [];
  let [left, right, unpaired] = [oldStart, newStart, 0];
  for (const line of lines) {
    const text = line.slice(1);
    if (line[0] === "-") {
      rows.push([{ number: left++, text, change: "del" }]);
      unpaired++;
    } else if (line[0] === "+") {
      const row = unpaired ? rows.at(-unpaired--) : (rows[rows.length] = [null]);
      row[1] = { number: right++, text, change: "ins" };
    } else if (line[0] === " ") {
      rows.push([
        { number: left++, text },
        { number: right++, text },
      ]);
      unpaired = 0;
    }
  }
  return rows;
}

function compare(before, after) {
  const patch = structuredPatch("", "", before, after, "", "", {
    context: 4,
    stripTrailingCr: true,
    timeout: 1000,
  });
  const marked = (text, mark) => text.split("\n").map((line) => mark + line);
  const whole = () => [{ oldStart: 1, newStart: 1, lines: [...marked(before, "-"), ...marked(after, "+")] }];
  return (patch?.hunks ?? whole()).flatMap((hunk, n) => [...(n ? [null] : []), ...rowsOf(hunk)]);
}

function Side({ line }) {
  if (!line) return html`<td /><td class="absent" />`;
  const text = line.text.length > LONGEST_LINE ? `${line.text.slice(0, LONGEST_LINE)}…` : line.text;
  const Mark = line.change ?? "span";
  return html`<td class="hint">${line.number}</td><td class=${line.change}><${Mark}>${text}<//></td>`;
}

export function Diff({ before, after }) {
  const rows = useMemo(() => compare(before, after), [before, after]);
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  return html`
    <${Card} title="Changes" hint=${rows.length ? null : "The text is as it was."}>
      ${
        rows.length > 0 &&
        html`
        <${Scroll} label="Changes">
          <table class="diff">
            <colgroup><col /><col /><col /><col /></colgroup>
            <thead><tr><th colspan="2">Before</th><th colspan="2">After</th></tr></thead>
            <tbody>
              ${rows
                .slice(0, shown)
                .map((row) =>
                  row
                    ? html`<tr><${Side} line=${row[0]} /><${Side} line=${row[1]} /></tr>`
                    : html`<tr><td colspan="4" class="absent">⋯</td></tr>`,
                )}
            </tbody>
          </table>
        <//>`
      }
      ${
        rows.length > shown &&
        html`
        <button onClick=${() => setShown(shown * 4)}>Show more of ${count(rows.length)} lines</button>`
      }
    <//>`;
}
