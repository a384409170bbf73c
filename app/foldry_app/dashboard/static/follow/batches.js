// The list of batches, and one batch.

import { html } from "foldry/vendor.js";
import { always, download, post, useAction, useResource } from "foldry/api.js";
import { ago, count, plural } from "foldry/format.js";
import { link } from "foldry/route.js";
import { Card, Copy, Empty, Failure, Heading, Table } from "foldry/widgets.js";
import { JobList } from "foldry/follow/jobs.js";
import { Pager, Unavailable } from "foldry/follow/parts.js";

const ORDER = ["succeeded", "failed", "cancelled", "running", "queued"];

function Shares({ counts }) {
  const present = ORDER.filter((status) => counts[status]);
  return html`
    <div class="shares" aria-hidden="true">
      ${present.map((status) => html`<span class=${status} style=${{ flexGrow: counts[status] }} />`)}
    </div>
    <p class="hint">${present.map((status) => `${count(counts[status])} ${status}`).join(", ")}</p>`;
}

export function Batches({ query }) {
  const batches = useResource(`v1/batches?${new URLSearchParams({ ...query, limit: 25 })}`, always);
  const page = batches.data;
  return html`
    <${Heading} title="Batches" />
    <${Card}>
      <${Unavailable} resource=${batches} />
      ${
        page?.items.length === 0 &&
        html`
        <${Empty} title="No batches yet">
          <a href="#/">Drop several models</a> at once, or run <code>foldry batch --server</code>.
        <//>`
      }
      ${
        page?.items.length > 0 &&
        html`
        <${Table} label="Batches" columns=${["Batch", "Progress", "Created"]}>
          ${page.items.map(
            (batch) => html`
            <tr key=${batch.id}>
              <td><a href="#/batches/${batch.id}">${plural(batch.total, "job")}</a></td>
              <td class="wide"><${Shares} counts=${batch.counts} /></td>
              <td>${ago(batch.created_at)}</td>
            </tr>`,
          )}
        <//>
        <${Pager} page=${page} cursor=${query.cursor} at=${(cursor) => link("/batches", { cursor })} />`
      }
    <//>`;
}

export function Batch({ id, query }) {
  const path = `v1/batches/${id}`;
  const resource = useResource(path, (batch) => !batch.finished);
  const { act, problem } = useAction();
  const batch = resource.data;
  if (!batch) return html`<${Unavailable} resource=${resource} />`;
  const getSummary = act(() => download(`${path}/summary?format=csv`, "summary.csv"));
  const getAll = act(() => download(`${path}/artifact`, `batch-${id}.zip`));
  const cancel = act(() => post(`${path}/cancel`).then(resource.refresh));
  return html`
    <${Heading} title="Batch of ${plural(batch.total, "job")}" sub="Created ${ago(batch.created_at)}">
      <${Copy} text=${location.href} label="Copy link" />
      <button onClick=${getSummary}>Summary as CSV</button>
      ${
        batch.finished
          ? html`<button class="primary" onClick=${getAll}>Download all</button>`
          : html`<button onClick=${cancel}>Cancel the rest</button>`
      }
    <//>
    <${Failure} problem=${problem} />
    <${Card}><div><${Shares} counts=${batch.counts} /></div><//>
    <${JobList} path="/batches/${id}" query=${query} batch=${id} />`;
}
