// The frame around the views.

import { html, render, useEffect, useErrorBoundary, useRef, useState } from "foldry/vendor.js";
import { key } from "foldry/api.js";
import { useRoute } from "foldry/route.js";
import { Card, Empty, Heading, Notice } from "foldry/widgets.js";
import { Batch, Batches } from "foldry/follow/batches.js";
import { Compare } from "foldry/follow/compare.js";
import { Graph } from "foldry/follow/graph.js";
import { Job } from "foldry/follow/job.js";
import { Jobs } from "foldry/follow/jobs.js";
import { Workers } from "foldry/follow/workers.js";
import { Submit } from "foldry/submit/view.js";

const VIEWS = [
  [/^\/$/, Submit],
  [/^\/jobs$/, Jobs],
  [/^\/jobs\/(\w+)$/, Job],
  [/^\/jobs\/(\w+)\/graph$/, Graph],
  [/^\/compare$/, Compare],
  [/^\/batches$/, Batches],
  [/^\/batches\/(\w+)$/, Batch],
  [/^\/workers$/, Workers],
];
const SECTIONS = { "/": "New job", "/jobs": "Jobs", "/batches": "Batches", "/workers": "Workers" };

function View({ path, query }) {
  const [error] = useErrorBoundary(console.error);
  if (error)
    return html`<${Notice} tone="bad" title="This view failed">${error.message} Reload the page.<//>`;
  const [pattern, Found] = VIEWS.find(([each]) => each.test(path)) ?? [];
  if (!Found) return html`<${Empty} title="There is no such page">Go to the <a href="#/jobs">jobs</a>.<//>`;
  return html`<${Found} id=${path.match(pattern)[1]} query=${query} />`;
}

function AskForKey({ onGiven }) {
  const give = (event) => {
    event.preventDefault();
    key.set(event.target.elements.key.value.trim());
    onGiven();
  };
  return html`
    <${Heading} title="This server needs an API key" />
    <${Card}>
      <form class="stack narrow" onSubmit=${give}>
        ${
          key.get() &&
          html`
          <${Notice} tone="bad">The server does not know that key. Check it, and try again.<//>`
        }
        <label class="field">
          API key
          <input name="key" type="password" required pattern=" *[!-~]+ *" ref=${(input) => input?.focus()} />
        </label>
        <p class="hint">
          Ask whoever runs the server for one. It stays in this browser until you press "Forget key".
        </p>
        <button class="primary">Continue</button>
      </form>
    <//>`;
}

function App() {
  const { path, query } = useRoute();
  const [needsKey, setNeedsKey] = useState(false);
  const shown = useRef(path);
  useEffect(() => addEventListener("unauthorized", () => setNeedsKey(true)), []);
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    document.querySelector("main").focus();
    scrollTo(0, 0);
  }, [path]);
  const section = `/${path.split("/")[1]}`;
  return html`
    <header class="bar">
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" />Foldry</a>
      <nav>
        ${Object.entries(SECTIONS).map(
          ([to, name]) => html`
          <a href="#${to}" aria-current=${to === section ? "page" : null}>${name}</a>`,
        )}
      </nav>
      ${
        key.get() &&
        !needsKey &&
        html`
        <button onClick=${() => (key.set(null), location.reload())}>Forget key</button>`
      }
    </header>
    <main tabindex="-1">
      ${
        needsKey
          ? html`<${AskForKey} onGiven=${() => setNeedsKey(false)} />`
          : html`<${View} key=${path} path=${path} query=${query} />`
      }
    </main>`;
}

render(html`<${App} />`, document.getElementById("root"));
