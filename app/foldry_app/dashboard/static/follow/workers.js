// The workers, and how many jobs wait for them.

import { html } from "foldry/vendor.js";
import { always, useResource } from "foldry/api.js";
import { ago, count, plural } from "foldry/format.js";
import { Badge, Card, Empty, Heading, Table } from "foldry/widgets.js";
import { Unavailable } from "foldry/follow/parts.js";

const COLUMNS = ["Host", "State", "Device", "Processor", "#Threads", "Runtime", "Started"];

const stateOf = ({ draining, busy }) => (draining ? "stopping" : busy ? "busy" : "idle");

export function Workers() {
  const resource = useResource("v1/workers", always);
  const queue = useResource("v1/queue", always).data ?? {};
  const workers = resource.data;
  return html`
    <${Heading} title="Workers" />
    <${Unavailable} resource=${resource} />
    ${
      workers &&
      html`
      <div class="tiles">
        ${Object.entries(queue).map(([device, waiting]) => {
          const own = workers.filter((worker) => worker.device === device).length;
          const advice = html`No worker. Start one with<br /><code>foldry worker --device ${device}</code>`;
          return html`
            <${Card} title=${device}>
              <p><span class="figure">${count(waiting)}</span> waiting</p>
              <p class="hint">${own ? plural(own, "worker") : advice}</p>
            <//>`;
        })}
      </div>
      <${Card}>
        ${
          workers.length === 0
            ? html`<${Empty} title="No worker is running">Start one with <code>foldry worker</code>.<//>`
            : html`
            <${Table} label="Workers" columns=${COLUMNS}>
              ${workers.map(
                (worker) => html`
                <tr key=${worker.id}>
                  <td class="name">${worker.host}</td>
                  <td><${Badge} tone=${worker.busy ? "live" : "good"}>${stateOf(worker)}<//></td>
                  <td>${worker.device}</td>
                  <td>${worker.processor}</td>
                  <td class="number">${worker.threads}</td>
                  <td>${worker.runtime}</td>
                  <td>${ago(worker.started_at)}</td>
                </tr>`,
              )}
            <//>`
        }
      <//>`
    }`;
}
