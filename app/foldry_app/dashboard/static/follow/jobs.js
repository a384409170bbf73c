// The live list of jobs.

import { html, useState } from "foldry/vendor.js";
import { always, post, useAction, useResource } from "foldry/api.js";
import { ago, count, duration, ratio } from "foldry/format.js";
import { go, link } from "foldry/route.js";
import { Card, Empty, Failure, Heading, Table } from "foldry/widgets.js";
import { Pager, Status, Unavailable } from "foldry/follow/parts.js";

const COLUMNS = ["Model", "Status", "#Speedup", "#Latency", "Device", "Created", "Action"];

export function Jobs({ query }) {
  const queue = useResource("v1/queue", always).data;
  const waiting = queue && Object.values(queue).reduce((sum, each) => sum + each);
  const sub = query.model
    ? html`Jobs on one model. Tick some to compare them, or <a href="#/jobs">show all</a>.`
    : queue && html`<a href="#/workers">${count(waiting)} waiting</a> for a worker`;
  return html`
    <${Heading} title="Jobs" sub=${sub}><a class="button primary" href="#/">New job</a><//>
    <${JobList} path="/jobs" query=${query} />`;
}

function Filter({ name, path, query, choices }) {
  return html`
    <label class="row">
      <span class="hint">${name[0].toUpperCase() + name.slice(1)}</span>
      <select value=${query[name] ?? ""}
        onChange=${({ target }) => go(path, { ...query, cursor: null, [name]: target.value })}>
        <option value="">any</option>
        ${choices.map((choice) => html`<option>${choice}</option>`)}
      </select>
    </label>`;
}

function Row({ job, inBatch, isTicked, onTick, act, refresh }) {
  const [verb, label] = job.finished_at ? ["rerun", "Rerun"] : ["cancel", "Cancel"];
  const run = act(async () => {
    const answer = await post(`v1/jobs/${job.id}/${verb}`);
    if (answer.id === job.id) refresh();
    else go(`/jobs/${answer.id}`);
  });
  const remarks = [inBatch && job.folder, job.status === "failed" && job.error.title];
  return html`
    <tr>
      <td>
        <div class="subject">
          <input type="checkbox" aria-label="Compare ${job.model}" disabled=${job.status !== "succeeded"}
            checked=${isTicked} onChange=${onTick} />
          <div>
            <a class="name" href="#/jobs/${job.id}" title=${job.model}>${job.model}</a>
            <div class="hint name">${remarks.filter(Boolean).join(" · ")}</div>
          </div>
        </div>
      </td>
      <td><${Status} ...${job} />${job.cached && html` <span class="hint">cached</span>`}</td>
      <td class="number ${job.speedup?.verdict === "faster" ? "gain" : ""}">
        ${job.speedup && ratio(job.speedup.ratio)}
      </td>
      <td class="number">${job.speedup && `${duration(job.before_ms)} → ${duration(job.after_ms)}`}</td>
      <td>${job.device}</td>
      <td title=${new Date(job.created_at).toLocaleString()}>${ago(job.created_at)}</td>
      <td><button aria-label="${label} ${job.model}" onClick=${run}>${label}</button></td>
    </tr>`;
}

export function JobList({ path, query, batch }) {
  const jobs = useResource(
    `v1/jobs?${new URLSearchParams({ ...query, ...(batch && { batch }), limit: 25 })}`,
    always,
  );
  const known = useResource("openapi.json").data?.components.schemas.JobSummary.properties;
  const [ticked, setTicked] = useState([]);
  const { act, problem } = useAction();
  const tick = (id) =>
    setTicked(ticked.includes(id) ? ticked.filter((each) => each !== id) : [...ticked, id]);
  const page = jobs.data;
  return html`
    <${Failure} problem=${problem} />
    <${Card}>
      <div class="row spread">
        <div class="row">
          ${
            known &&
            ["status", "device"].map(
              (name) => html`
            <${Filter} name=${name} path=${path} query=${query} choices=${known[name].enum} />`,
            )
          }
        </div>
        <button disabled=${ticked.length < 2} onClick=${() => go("/compare", { jobs: ticked.join() })}>
          Compare${ticked.length ? ` (${ticked.length})` : ""}
        </button>
      </div>
      <${Unavailable} resource=${jobs} />
      ${
        page?.items.length === 0 &&
        (Object.keys(query).length
          ? html`<${Empty} title="No job matches"><a href=${link(path)}>Clear the filters</a> to see all.<//>`
          : html`<${Empty} title="No jobs yet"><a href="#/">Send a model</a>, or try an example there.<//>`)
      }
      ${
        page?.items.length > 0 &&
        html`
        <${Table} label="Jobs" columns=${COLUMNS}>
          ${page.items.map(
            (job) => html`
            <${Row} key=${job.id} job=${job} inBatch=${Boolean(batch)} isTicked=${ticked.includes(job.id)}
              onTick=${() => tick(job.id)} act=${act} refresh=${jobs.refresh} />`,
          )}
        <//>
        <${Pager} page=${page} cursor=${query.cursor} at=${(cursor) => link(path, { ...query, cursor })} />`
      }
    <//>`;
}
