// The files of a request: what each is for, and which belong together.

import { html } from "foldry/vendor.js";
import { useAction } from "foldry/api.js";
import { bytes } from "foldry/format.js";
import { Failure } from "foldry/widgets.js";
import { useDrop } from "foldry/submit/drop.js";

const ROLES = { model: "Model", inputs: "Sample inputs", data: "External data", unused: "Not sent" };

/** A folder also holds scripts and notes, so only a suffix makes a model of what was `found` in one. */
function roleOf(name, found) {
  if (/\.np[yz]$/i.test(name)) return "inputs";
  if (/[._]data(_\d+)?$|\.bin$/i.test(name)) return "data";
  return !found || /\.(onnx(te?xt)?|tflite|circle|mlir)$/i.test(name) ? "model" : "unused";
}

/** An entry has a name, a role, and either a `file` to upload or the `sha256` of a stored one. */
export const entryFor = ({ file, name = file.name, found }) => ({ name, role: roleOf(name, found), file });

export const entriesOf = (order) =>
  Object.keys(ROLES).flatMap((role) => [order[role] ?? []].flat().map((file) => ({ ...file, role })));

export const stem = (name) => name.replace(/(?<=[^/])\.[^./]*$/, "");
const folderOf = ({ name }) => name.slice(0, name.lastIndexOf("/") + 1);

/** The name under which `entry` is sent with `model`, which refers to its data from its own folder. */
export const nameBeside = (model, entry) =>
  entry.name.startsWith(folderOf(model)) ? entry.name.slice(folderOf(model).length) : entry.name;

/** The models that a sample or a data file is named after, or else those in the nearest folder, or else all. */
function ownersOf({ name }, models) {
  const closeness = (model) => {
    const start = stem(model.name);
    if (name.startsWith(start) && /^[-._]/.test(name.slice(start.length))) return start.length;
    return name.startsWith(folderOf(model)) ? folderOf(model).length : 0;
  };
  const best = Math.max(...models.map(closeness));
  return models.filter((model) => closeness(model) === best);
}

export function group(entries) {
  const having = (role) => entries.filter((entry) => entry.role === role);
  const models = having("model");
  const groups = new Map(models.map((model) => [model, { model, inputs: [], data: [] }]));
  for (const entry of [...having("inputs"), ...having("data")]) {
    for (const model of ownersOf(entry, models)) groups.get(model)[entry.role].push(entry);
  }
  return [...groups.values()];
}

const Row = ({ entry: { name, file, role }, onRole, onRemove }) => html`
  <li>
    <span class="name">${name}</span>
    <span class="hint">${file ? bytes(file.size) : "on the server"}</span>
    <select aria-label="Role of ${name}" value=${role} onChange=${({ target }) => onRole(target.value)}>
      ${Object.entries(ROLES).map(([value, title]) => html`<option value=${value}>${title}</option>`)}
    </select>
    <button type="button" aria-label="Remove ${name}" onClick=${onRemove}>✕</button>
  </li>`;

export function FilePicker({ entries, setEntries }) {
  const { act, problem } = useAction();
  const add = (files) => {
    const added = files.map(entryFor);
    const names = new Set(added.map(({ name }) => name));
    setEntries((old) => [...old.filter(({ name }) => !names.has(name)), ...added]);
  };
  const isOver = useDrop((files) => act(() => files.then(add))());
  const choose = ({ target }) => {
    add([...target.files].map((file) => ({ file })));
    target.value = "";
  };
  const row = (entry, n) => html`
    <${Row} key=${entry.name} entry=${entry}
      onRole=${(role) => setEntries(entries.with(n, { ...entry, role }))}
      onRemove=${() => setEntries(entries.toSpliced(n, 1))} />`;
  return html`
    <label class="drop ${isOver ? "over" : ""}">
      <input class="unseen" type="file" multiple onChange=${choose} />
      <strong>Drop models or a folder here, or <u>choose files</u></strong>
      <span class="hint">
        ONNX, TFLite, Circle, torch MLIR, TVMScript or index expressions.
        Add .npz files as sample inputs. Several models make a batch.
      </span>
    </label>
    <${Failure} problem=${problem} />
    ${entries.length > 0 && html`<ul class="files">${entries.map(row)}</ul>`}`;
}
