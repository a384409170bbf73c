// Parts that every view uses. Text only ever becomes text nodes, never markup.

import { html, useEffect, useState } from "foldry/vendor.js";

export const Card = ({ title, hint, children, tools }) => html`
  <section class="card">
    ${
      title &&
      html`
      <header><div><h2>${title}</h2>${hint && html`<p class="hint">${hint}</p>`}</div>${tools}</header>`
    }
    ${children}
  </section>`;

export function Heading({ title, sub, children }) {
  useEffect(() => void (document.title = `${title} · Foldry`), [title]);
  return html`
    <div class="heading">
      <div><h1>${title}</h1>${sub && html`<p class="hint">${sub}</p>`}</div>
      <div class="row">${children}</div>
    </div>`;
}

export const Notice = ({ tone = "warn", title, children }) => html`
  <div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>
    ${title && html`<strong>${title}</strong>`}
    <div>${children}</div>
  </div>`;

export const Failure = ({ problem, children }) =>
  problem && html`<${Notice} tone="bad" title=${problem.title}>${problem.detail} ${children}<//>`;

export const Empty = ({ title, children }) => html`
  <div class="empty"><h2>${title}</h2><p class="hint">${children}</p></div>`;

export const Badge = ({ tone, children }) => html`<span class="badge ${tone}">${children}</span>`;

export const Scroll = ({ label, children }) => html`
  <div class="scroll" tabindex="0" role="group" aria-label=${label}>${children}</div>`;

/** A heading that starts with "#" is that of a column of numbers. */
export const Table = ({ label, columns, children }) => html`
  <${Scroll} label=${label}>
    <table>
      <thead>
        <tr>
          ${columns.map(
            (name) => html`
            <th scope="col" class=${name[0] === "#" ? "number" : null}>${name.replace(/^#/, "")}</th>`,
          )}
        </tr>
      </thead>
      <tbody>${children}</tbody>
    </table>
  <//>`;

/** Renders its content only once it has been opened. */
export function Fold({ summary, open = false, children }) {
  const [isOpen, setOpen] = useState(open);
  return html`
    <details open=${isOpen} onToggle=${(event) => setOpen(event.target.open)}>
      <summary>${summary}</summary>
      ${isOpen && children}
    </details>`;
}

export function Copy({ text, label = "Copy" }) {
  const [copied, setCopied] = useState(null);
  // Browsers offer the clipboard only on localhost and over HTTPS.
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    navigator.clipboard &&
    html`
    <button type="button" onClick=${copy}>${copied === text ? "Copied" : label}</button>`
  );
}
