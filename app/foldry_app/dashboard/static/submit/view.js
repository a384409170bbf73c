// Orders a job or a batch.

import { html, useEffect, useRef, useState } from "foldry/vendor.js";
import { post, request, upload, useAction, useResource } from "foldry/api.js";
import { bytes, plural } from "foldry/format.js";
import { go } from "foldry/route.js";
import { Card, Failure, Fold, Heading, Notice } from "foldry/widgets.js";
import { Commands } from "foldry/submit/commands.js";
import { entriesOf, entryFor, FilePicker, group, nameBeside } from "foldry/submit/files.js";
import { fieldsOf, OptionsForm, readOptions, textsOf } from "foldry/submit/options.js";

async function order(entries, options, onProgress, signal) {
  const unsent = entries.filter(({ role, sha256 }) => role !== "unused" && !sha256);
  const total = unsent.reduce((sum, { file }) => sum + file.size, 0);
  let done = 0;
  for (const entry of unsent) {
    const report = (sent) => onProgress({ name: entry.name, sent: done + sent, total });
    report(0);
    // Remembered, so that a corrected option does not send the file again.
    entry.sha256 = (await upload(entry.file, report, signal)).sha256;
    done += entry.file.size;
  }
  const models = group(entries).map(({ model, inputs, data }) => {
    const file = (entry) => ({ name: nameBeside(model, entry), sha256: entry.sha256 });
    return { model: file(model), inputs: inputs.map(file), data: data.map(file) };
  });
  if (models.length === 1) go(`/jobs/${(await post("v1/jobs", { ...models[0], options })).id}`);
  else go(`/batches/${(await post("v1/batches", { models, option_sets: [options] })).id}`);
}

function Examples({ onPick }) {
  const { data = [] } = useResource("static/examples/index.json");
  return html`
    <${Card} title="Try an example">
      <div class="examples">
        ${data.map(
          (example) => html`
          <button type="button" onClick=${onPick(example)}>
            <strong>${example.format}</strong><span class="hint">${example.shows}</span>
          </button>`,
        )}
      </div>
    <//>`;
}

const Upload = ({ name, sent, total, onStop }) => html`
  <div class="stack">
    <progress aria-label="Upload" max=${total || 1} value=${sent} />
    <div class="row spread">
      <span class="hint">Uploading ${name}: ${bytes(sent)} of ${bytes(total)}</span>
      <button type="button" onClick=${onStop}>Stop</button>
    </div>
  </div>`;

export function Submit({ query }) {
  const schema = useResource("openapi.json");
  const workers = useResource("v1/workers", (found) => !found.length);
  const earlier = useResource(/^\w+$/.test(query.from ?? "") ? `v1/jobs/${query.from}` : null);
  const [files, setFiles] = useState([]);
  const [pasted, setPasted] = useState("");
  const [texts, setTexts] = useState({});
  const [progress, setProgress] = useState(null);
  const { act, busy, problem } = useAction();
  const stop = useRef(null);
  const fields = schema.data ? fieldsOf(schema.data) : [];
  useEffect(() => () => stop.current?.abort(), []);
  useEffect(() => {
    if (!earlier.data || !schema.data) return;
    setFiles(entriesOf(earlier.data.order));
    setTexts(textsOf(fields, earlier.data.order.options));
  }, [earlier.data, schema.data]);

  const entries = pasted.trim() ? [...files, entryFor({ file: new File([pasted], "pasted") })] : files;
  const groups = group(entries);
  const { options, mistakes } = readOptions(fields, texts);
  const send = (what, how) => {
    stop.current = new AbortController();
    return order(what, how, setProgress, stop.current.signal).finally(() => setProgress(null));
  };
  const submit = act(() => {
    if (!groups.length)
      throw { title: "There is no model yet", detail: "Drop a file, paste IR, or try an example." };
    const [mistake] = Object.entries(mistakes);
    if (mistake) throw { title: `Correct the option ${mistake[0]}`, detail: mistake[1] };
    return send(entries, options);
  });
  const pick = (example) =>
    act(async () => {
      const content = await (await request(`static/examples/${example.file}`)).blob();
      const file = new File([content], example.name ?? example.file);
      await send([entryFor({ file })], example.options ?? {});
    });

  return html`
    <${Heading} title="New job"
      sub="Send a model. It comes back faster, checked against the original, with the evidence." />
    <${Failure} problem=${schema.problem ?? workers.problem ?? earlier.problem} />
    ${
      workers.data?.length === 0 &&
      html`
      <${Notice} title="No worker is running">
        Jobs will wait until you start one with <code>foldry worker</code>.
      <//>`
    }
    <div class="columns">
      <form class="stack" onSubmit=${submit}>
        <${Card} title="Model">
          <${FilePicker} entries=${files} setEntries=${setFiles} />
          <${Fold} summary="Or paste IR${pasted.trim() ? " (pasted)" : ""}">
            <textarea class="code" rows="10" spellcheck=${false} aria-label="IR as text" value=${pasted}
              placeholder="ONNX text, torch MLIR, TVMScript or index expressions"
              onInput=${({ target }) => setPasted(target.value)} />
          <//>
        <//>
        <${Card} title="Options">
          <${OptionsForm} fields=${fields} texts=${texts} mistakes=${mistakes} onChange=${setTexts} />
        <//>
        <div class="stack launch">
          <${Failure} problem=${problem} />
          ${progress && html`<${Upload} ...${progress} onStop=${() => stop.current.abort()} />`}
          <button class="primary large" aria-disabled=${Boolean(busy)}>
            Optimize${groups.length > 1 ? ` ${plural(groups.length, "model")}` : ""}
          </button>
        </div>
      </form>
      <div class="stack">
        <${Examples} onPick=${pick} />
        <${Commands} groups=${groups} options=${options} />
      </div>
    </div>`;
}
