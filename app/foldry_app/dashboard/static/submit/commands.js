// The same request, for a shell.

import { html } from "foldry/vendor.js";
import { key } from "foldry/api.js";
import { Card, Copy } from "foldry/widgets.js";
import { nameBeside, stem } from "foldry/submit/files.js";
import { shapeLines } from "foldry/submit/options.js";

const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
const path = (name) => (name.startsWith("-") ? `./${name}` : name);
const server = () => new URL(".", location).href.replace(/\/$/, "");

function resultName({ name }, { to }) {
  const suffix = to ? `.${to === "tvmscript" ? "py" : to}` : name.slice(stem(name).length);
  return path(`${stem(name)}.optimized${suffix}`);
}

function flags(name, value) {
  const flag = `--${name.replaceAll("_", "-")}`;
  if (value === true) return [flag];
  if (name === "plan") return [`${flag} report.json`];
  if (name === "allow_ops") return [`${flag} <(printf %s ${quote(value.join(","))})`];
  const words = name.endsWith("shape") ? shapeLines(value) : [value].flat().map(String);
  return words.map((word) => {
    const text = quote(name.endsWith("outputs") ? word.replaceAll(",", "\\,") : word);
    return `${flag}${word.startsWith("-") ? "=" : " "}${text}`;
  });
}

const command = ({ model, inputs }, options) => [
  `foldry optimize ${quote(path(model.name))} -o ${quote(resultName(model, options))}`,
  ...inputs.map(({ name }) => `--inputs ${quote(path(name))}`),
  ...Object.entries(options).flatMap((option) => flags(...option)),
  `--server ${quote(server())}`,
];

// Unless a name is in quotation marks, curl reads its commas and semicolons as syntax.
const curlName = (name) => (/^[\w./-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);

function part(role, { name }, sentAs = "") {
  const location = sentAs.includes("/") ? `;filename=${curlName(sentAs)}` : "";
  return `-F ${quote(`${role}=@${curlName(path(name))}${location}`)}`;
}

const curl = ({ model, inputs, data }, options) => [
  `curl --fail ${quote(`${server()}/v1/optimize`)}`,
  ...(key.get() ? ['-H "Authorization: Bearer $FOLDRY_API_KEY"'] : []),
  part("model", model),
  ...inputs.map((entry) => part("inputs", entry)),
  ...data.map((entry) => part("data", entry, nameBeside(model, entry))),
  ...(Object.keys(options).length ? [`--form-string ${quote(`options=${JSON.stringify(options)}`)}`] : []),
  `-o ${quote(resultName(model, options) + (data.length ? ".zip" : ""))}`,
];

export function Commands({ groups, options }) {
  const shown = groups.length ? groups : [{ model: { name: "model.onnx" }, inputs: [], data: [] }];
  const block = (title, make) => {
    const text = shown.map((each) => make(each, options).join(" \\\n  ")).join("\n");
    return html`
      <div class="command">
        <div class="row spread"><h3>${title}</h3><${Copy} text=${text} /></div>
        <pre tabindex="0" role="group" aria-label=${title}>${text}</pre>
      </div>`;
  };
  return html`
    <${Card} title="The same, from a script">${block("Command line", command)}${block("curl", curl)}<//>`;
}
