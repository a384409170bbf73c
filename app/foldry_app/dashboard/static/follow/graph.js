// A job's whole graph, in Netron.

import { html, useEffect, useState } from "foldry/vendor.js";
import { request, useResource } from "foldry/api.js";
import { link } from "foldry/route.js";
import { Heading } from "foldry/widgets.js";
import { Unavailable } from "foldry/follow/parts.js";

export const hasGraph = ({ format }) => ["onnx", "tflite", "circle", "mlir"].includes(format);

/** Netron cannot send a key, so it gets the file from this page. */
function Netron({ path, name }) {
  const [file, setFile] = useState({});
  useEffect(() => {
    const url = request(path)
      .then((answer) => answer.blob())
      .then(URL.createObjectURL);
    url.then(
      (data) => setFile({ data }),
      (problem) => setFile({ problem: { ...problem, status: 400 } }),
    );
    return () => url.then(URL.revokeObjectURL, () => {});
  }, []);
  if (!file.data) return html`<${Unavailable} resource=${file} />`;
  // Netron appends a query, which a blob's address tolerates only as a fragment.
  const query = new URLSearchParams({ url: `${file.data}#`, identifier: name });
  return html`<iframe class="netron" title="Netron" src="netron/index.html?${query}" />`;
}

/** Netron goes by the suffix, which pasted text lacks. */
function originalName({ order: { model }, report }) {
  return report && !model.name.includes(".") ? `${model.name}.${report.before.format}` : model.name;
}

export function Graph({ id, query }) {
  const resource = useResource(`v1/jobs/${id}`);
  const job = resource.data;
  if (!job) return html`<${Unavailable} resource=${resource} />`;
  const isOriginal = query.of === "original" || !job.artifact;
  const [part, name] = isOriginal ? ["model", originalName(job)] : ["artifact", job.artifact.name];
  const tab = (label, of) => html`
    <a class="button" aria-current=${isOriginal === Boolean(of) ? "page" : null}
      href=${link(`/jobs/${id}/graph`, { of })}>${label}</a>`;
  return html`
    <${Heading} title=${name} sub=${html`<a href="#/jobs/${id}">Back to the report</a>`}>
      ${job.report && hasGraph(job.report.before) && [tab("Original", "original"), tab("Result")]}
    <//>
    <${Netron} key=${part} path="v1/jobs/${id}/${part}" name=${name} />`;
}
