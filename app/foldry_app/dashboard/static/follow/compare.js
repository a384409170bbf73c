// Jobs side by side.

import { html, useEffect, useState } from "foldry/vendor.js";
import { call } from "foldry/api.js";
import { bytes, count, duration, error, interval, plural, ratio } from "foldry/format.js";
import { Card, Empty, Heading, Scroll } from "foldry/widgets.js";
import { Unavailable } from "foldry/follow/parts.js";
import { Latencies } from "foldry/report/plots.js";

const FACTS = {
  Speedup: ({ timing }) => timing && `${ratio(timing.speedup.ratio)} (${interval(timing.speedup)})`,
  "Median before": ({ timing }) => timing && duration(timing.before.median_ms),
  "Median after": ({ timing }) => timing && duration(timing.after.median_ms),
  Check: ({ check }) => check.verdict.replaceAll("-", " "),
  Error: ({ check }) => (check.max_error == null ? null : error(check.max_error)),
  Nodes: ({ before, after }) => `${count(before.nodes)} → ${count(after.nodes)}`,
  Weights: ({ after }) => bytes(after.weight_bytes),
  Host: ({ timing }) =>
    timing && `${timing.host.processor}, ${timing.host.device}, threads: ${timing.host.threads}`,
  Inputs: ({ timing }) =>
    timing &&
    Object.values(timing.input_shapes)
      .map((shape) => `[${shape}]`)
      .join(" "),
};

/** The facts, then the options and rules in which the jobs differ. */
function rowsOf(reports) {
  const cells = (read) => reports.map((report) => read(report) ?? "–");
  const differing = (names, read) =>
    [...new Set(names)]
      .map((name) => [name, cells((report) => read(report, name))])
      .filter(([, row]) => new Set(row).size > 1);
  const option = ({ options }, name) =>
    options[name] == null ? null : JSON.stringify(options[name]).slice(0, 80);
  const uses = ({ rewrites }, name) => rewrites.find(({ rule }) => rule === name)?.count;
  return {
    Outcome: Object.entries(FACTS).map(([name, read]) => [name, cells(read)]),
    "Options that differ": differing(Object.keys(reports[0].options), option),
    "Rewrites that differ": differing(
      reports.flatMap(({ rewrites }) => rewrites.map(({ rule }) => rule)),
      uses,
    ),
  };
}

export function Compare({ query }) {
  const [resource, setResource] = useState({});
  useEffect(() => {
    const jobs = (query.jobs?.match(/\w+/g) ?? []).map((id) => call(`v1/jobs/${id}`));
    Promise.all(jobs).then(
      (data) => setResource({ data }),
      (problem) => setResource({ problem: { ...problem, status: 400 } }),
    );
  }, [query.jobs]);
  if (!resource.data) return html`<${Unavailable} resource=${resource} />`;
  const jobs = resource.data.filter((job) => job.report);
  if (!jobs.length)
    return html`
      <${Empty} title="Nothing to compare">Tick jobs that succeeded in <a href="#/jobs">the list</a>.<//>`;
  const label = (job) => `${jobs.indexOf(job) + 1}. ${job.order.model.name}`;
  const timed = jobs.filter((job) => job.report.timing);
  const latencies = timed.map((job) => ({ label: label(job), series: "after", ...job.report.timing.after }));
  const heading = (job) =>
    html`<th scope="col"><a class="name" href="#/jobs/${job.id}">${label(job)}</a></th>`;
  const row = ([name, cells]) => html`
    <tr><th scope="row">${name}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;
  return html`
    <${Heading} title="Compare ${plural(jobs.length, "job")}" />
    ${
      timed.length > 0 &&
      html`
      <${Card} title="Latency of the results" hint="Each dot is a run, and the line is the median.">
        <${Latencies} rows=${latencies} />
      <//>`
    }
    <${Card}>
      <${Scroll} label="Comparison">
        <table class="comparison">
          <thead><tr><td />${jobs.map(heading)}</tr></thead>
          ${Object.entries(rowsOf(jobs.map((job) => job.report))).map(
            ([title, rows]) =>
              rows.length > 0 &&
              html`
            <tbody>
              <tr><th scope="rowgroup" colspan=${jobs.length + 1}>${title}</th></tr>
              ${rows.map(row)}
            </tbody>`,
          )}
        </table>
      <//>
    <//>`;
}
