// The form for a job's options, made from the API's schema.

import { html } from "foldry/vendor.js";
import { Fold } from "foldry/widgets.js";

const FIRST = ["device", "target", "to", "shape", "no_benchmark"];
const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function readShape(line) {
  const [, name, sizes] = line.match(/^(.+):\s*(\w+(?:\s*,\s*\w+)*|)$/) ?? [];
  if (!name) throw new Error(`Write "${line}" as NAME:SIZES, as in image:1,3,224,224.`);
  return [name, sizes ? sizes.split(",").map((size) => (isNaN(size) ? size.trim() : Number(size))) : []];
}

export const shapeLines = (shape) => Object.entries(shape).map(([name, sizes]) => `${name}:${sizes}`);

/** How each type of option is typed, read from its text, and written as text. */
const KINDS = {
  string: { read: String, write: String },
  integer: { read: Number, write: String, input: { type: "number", step: 1 } },
  number: { read: Number, write: String, input: { type: "number", step: "any" } },
  boolean: { read: Boolean, write: (value) => value || "" },
  array: { read: lines, write: (list) => list.join("\n"), area: "One on each line" },
  object: {
    read: (text) => Object.fromEntries(lines(text).map(readShape)),
    write: (shape) => shapeLines(shape).join("\n"),
    area: "name:1,3,224,224",
  },
  document: { read: JSON.parse, write: JSON.stringify, area: "Paste the report's JSON" },
};

export function fieldsOf(openapi) {
  return Object.entries(openapi.components.schemas.Options.properties).map(([name, schema]) => {
    const type = schema.anyOf?.[0] ?? schema;
    const kind = KINDS[type.type ?? "document"];
    const usual = schema.default == null ? "" : kind.write(schema.default);
    const title = (schema.title ?? name).toLowerCase().replace(/./, (first) => first.toUpperCase());
    return { name, title, type, kind, usual, description: schema.description };
  });
}

/** The options that differ from their defaults, and the mistakes in the others. */
export function readOptions(fields, texts) {
  const options = {};
  const mistakes = {};
  for (const { name, kind, usual } of fields) {
    try {
      if (texts[name] && texts[name] !== usual) options[name] = kind.read(texts[name]);
    } catch (error) {
      mistakes[name] = error.message;
    }
  }
  return { options, mistakes };
}

export const textsOf = (fields, options) =>
  Object.fromEntries(
    fields.map(({ name, kind }) => [name, options[name] == null ? "" : kind.write(options[name])]),
  );

const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? html`<code>${part}</code>` : part));

function Field({ field: { name, title, type, kind, usual, description }, text, mistake, onText }) {
  const shared = {
    id: `option-${name}`,
    "aria-describedby": `about-${name}`,
    "aria-invalid": Boolean(mistake),
  };
  const typed = { ...shared, value: text, onInput: ({ target }) => onText(target.value) };
  const label = html`<label for=${shared.id}>${title}</label>`;
  const about = html`
    <p id="about-${name}" class=${mistake ? "mistake" : "hint"}>${mistake ?? withCode(description)}</p>`;
  if (type.type === "boolean") {
    return html`
      <div class="field">
        <div class="row">
          <input type="checkbox" ...${shared} checked=${Boolean(text)}
            onChange=${({ target }) => onText(target.checked)} />
          ${label}
        </div>
        ${about}
      </div>`;
  }
  const control = type.enum
    ? html`<select ...${typed} value=${text || usual}>
        ${!usual && html`<option value="">As the model is</option>`}
        ${type.enum.map((choice) => html`<option>${choice}</option>`)}
      </select>`
    : kind.area
      ? html`<textarea rows="1" spellcheck=${false} placeholder=${kind.area} ...${typed} />`
      : html`<input ...${kind.input} placeholder=${usual} ...${typed} />`;
  return html`<div class="field">${label}${control}${about}</div>`;
}

export function OptionsForm({ fields, texts, mistakes, onChange }) {
  const show = (some) => html`
    <div class="fields">
      ${some.map(
        (field) => html`
        <${Field} key=${field.name} field=${field} text=${texts[field.name] ?? ""}
          mistake=${mistakes[field.name]} onText=${(text) => onChange({ ...texts, [field.name]: text })} />`,
      )}
    </div>`;
  const rest = fields.filter(({ name }) => !FIRST.includes(name));
  const set = Object.keys(readOptions(rest, texts).options).length;
  return html`
    ${show(FIRST.flatMap((first) => fields.filter(({ name }) => name === first)))}
    <${Fold} summary="More options${set ? ` (${set} set)` : ""}">${show(rest)}<//>`;
}
