// The files of a request: what each is for, and which belong together.

import { html, useState } from "foldry/vendor.js";
import { bytes } from "foldry/format.js";

const ROLES = { model: "Model", inputs: "Sample inputs", data: "External data" };

/** An entry has a name, a role, and either a `file` to upload or the `sha256` of a stored one. */
export function entryFor(file) {
  const role = /\.np[yz]$/i.test(file.name)
    ? "inputs"
    : /[._]data$|\.bin$/i.test(file.name)
      ? "data"
      : "model";
  return { name: file.name, role, file };
}

export const entriesOf = (order) =>
  Object.keys(ROLES).flatMap((role) => [order[role]].flat().map((file) => ({ ...file, role })));

export const stem = (name) => name.replace(/(?<=.)\.[^.]*$/, "");

/** A sample or a data file goes with the models that it is named after, or else with all. */
export function group(entries) {
  const models = entries.filter((entry) => entry.role === "model");
  const own = (entry) => {
    const named = models.filter(
      (model) =>
        /^[-._]/.test(entry.name.slice(stem(model.name).length)) && entry.name.startsWith(stem(model.name)),
    );
    const longest = Math.max(...named.map((model) => stem(model.name).length));
    return named.length ? named.filter((model) => stem(model.name).length === longest) : models;
  };
  const groups = new Map(models.map((model) => [model, { model, inputs: [], data: [] }]));
  for (const entry of entries.filter((each) => each.role !== "model")) {
    for (const model of own(entry)) groups.get(model)[entry.role].push(entry);
  }
  return [...groups.values()];
}

export function FilePicker({ entries, onChange }) {
  const [isOver, setOver] = useState(false);
  const add = (files) => {
    const added = [...files].map(entryFor);
    onChange([...entries.filter((old) => !added.some((entry) => entry.name === old.name)), ...added]);
  };
  const over = (value) => (event) => (event.preventDefault(), setOver(value));
  const drop = (event) => (over(false)(event), add(event.dataTransfer.files));
  const setRole = (entry, role) =>
    onChange(entries.map((each) => (each === entry ? { ...entry, role } : each)));
  return html`
    <label class="drop ${isOver ? "over" : ""}" onDragOver=${over(true)} onDragLeave=${over(false)} onDrop=${drop}>
      <input class="unseen" type="file" multiple onChange=${({ target }) => (add(target.files), (target.value = ""))} />
      <strong>Drop models here, or <u>choose files</u></strong>
      <span class="hint">ONNX, TFLite, Circle, torch MLIR, TVMScript or index expressions.
        Add .npz files as sample inputs. Several models make a batch.</span>
    </label>
    ${
      entries.length > 0 &&
      html`
      <ul class="files">
        ${entries.map(
          (entry) => html`
          <li key=${entry.name}>
            <span class="name">${entry.name}</span>
            <span class="hint">${entry.file ? bytes(entry.file.size) : "on the server"}</span>
            <select aria-label="Role of ${entry.name}" value=${entry.role} onChange=${({ target }) => setRole(entry, target.value)}>
              ${Object.entries(ROLES).map(([role, name]) => html`<option value=${role}>${name}</option>`)}
            </select>
            <button type="button" aria-label="Remove ${entry.name}" onClick=${() => onChange(entries.filter((each) => each !== entry))}>✕</button>
          </li>`,
        )}
      </ul>`
    }`;
}
