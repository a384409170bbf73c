// One job: its progress, and then its report or its error.

import { html, useEffect, useState } from "foldry/vendor.js";
import { download, post, request, save, useAction, useResource } from "foldry/api.js";
import { ago, bytes } from "foldry/format.js";
import { go, link } from "foldry/route.js";
import { Card, Copy, Failure, Heading, Notice } from "foldry/widgets.js";
import { hasGraph } from "foldry/follow/graph.js";
import { Status, Unavailable } from "foldry/follow/parts.js";
import { hasDiff } from "foldry/report/diff.js";
import { Report } from "foldry/report/view.js";

const MOST_TEXT_BYTES = 2 ** 21;

function Steps({ job }) {
  const steps = job.progress.map((step) => step.message);
  if (job.status === "queued") steps.push("Waiting for a worker");
  return (
    steps.length > 0 &&
    html`
    <${Card} title="Progress">
      <ol class="steps ${job.finished_at ? "stopped" : ""}" aria-live="polite">
        ${steps.map((step) => html`<li>${step}</li>`)}
      </ol>
    <//>`
  );
}

function Success({ job, act }) {
  const { id, report, artifact } = job;
  const [texts, setTexts] = useState(null);
  useEffect(() => {
    if (!hasDiff(report) || artifact.size_bytes > MOST_TEXT_BYTES) return;
    act(async () => {
      const original = await request(`v1/jobs/${id}/model`);
      if (original.headers.get("content-length") > MOST_TEXT_BYTES) return original.body.cancel();
      const result = await request(`v1/jobs/${id}/artifact`);
      setTexts(await Promise.all([original.text(), result.text()]));
    })();
  }, [id]);
  const json = () => URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)]));
  return html`
    <${Report} report=${report} texts=${texts}>
      <button class="primary" onClick=${act(() => download(`v1/jobs/${id}/artifact`, artifact.name))}>
        Download (${bytes(artifact.size_bytes)})
      </button>
      ${hasGraph(report.after) && html`<a class="button" href="#/jobs/${id}/graph">Open in Netron</a>`}
      <button onClick=${() => save(json(), "report.json")}>Report as JSON</button>
    <//>`;
}

export function Job({ id }) {
  const path = `v1/jobs/${id}`;
  const resource = useResource(path, (job) => !job.finished_at);
  const { act, problem } = useAction();
  const job = resource.data;
  if (!job) return html`<${Unavailable} resource=${resource} />`;
  const rerun = act(async () => go(`/jobs/${(await post(`${path}/rerun`)).id}`));
  const cancel = act(() => post(`${path}/cancel`).then(resource.refresh));
  const sub = html`
    <${Status} status=${job.status} /> Created ${ago(job.created_at)}
    ${job.cached && " · answered from the cache"}
    ${job.batch && html` · <a href="#/batches/${job.batch}">its batch</a>`}
    ${" · "}<a href=${link("/jobs", { model: job.order.model.sha256 })}>compare jobs on this model</a>`;
  return html`
    <${Heading} title=${job.order.model.name} sub=${sub}>
      <${Copy} text=${location.href} label="Copy link" />
      <a class="button" href=${link("/", { from: id })}>Change options</a>
      ${
        job.finished_at
          ? html`<button onClick=${rerun}>Rerun</button>`
          : html`<button onClick=${cancel}>Cancel</button>`
      }
    <//>
    <${Unavailable} resource=${resource} />
    <${Failure} problem=${problem ?? (job.status === "failed" && job.error)} />
    ${job.status === "cancelled" && html`<${Notice} title="This job was cancelled">Rerun starts it anew.<//>`}
    ${job.notice && html`<${Notice} title="This job cannot start yet">${job.notice}<//>`}
    ${job.report ? html`<${Success} job=${job} act=${act} />` : html`<${Steps} job=${job} />`}`;
}
