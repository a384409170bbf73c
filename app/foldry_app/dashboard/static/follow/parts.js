// What the lists and the pages of jobs and batches share.

import { html } from "foldry/vendor.js";
import { count } from "foldry/format.js";
import { Badge, Failure } from "foldry/widgets.js";

const TONES = { succeeded: "good", failed: "bad", running: "live" };

export const Status = ({ status, stage }) =>
  html`<${Badge} tone=${TONES[status]}>${status}${stage && ` · ${stage}`}<//>`;

/** What stands in for a resource that has not come, or above one that is out of date. */
export function Unavailable({ resource: { data, problem } }) {
  if (!problem) return !data && html`<p class="hint loading" role="status">Loading…</p>`;
  return html`
    <${Failure} problem=${problem}>
      ${problem.status < 500 ? html`Go to <a href="#/jobs">all jobs</a>.` : "This page keeps trying."}
    <//>`;
}

/** `at` gives the link to the page at a cursor. */
export const Pager = ({ page, cursor, at }) => html`
  <div class="row spread pager">
    <span class="hint">${count(page.items.length)} of ${count(page.total)}</span>
    <div class="row">
      ${cursor && html`<a class="button" href=${at(null)}>Newest</a>`}
      ${page.next && html`<a class="button" href=${at(page.next)}>Older</a>`}
    </div>
  </div>`;
