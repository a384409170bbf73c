// A report as a file of its own.

import { html, render } from "foldry/vendor.js";
import { Heading } from "foldry/widgets.js";
import { Report } from "foldry/report/view.js";

const { name, report, texts } = JSON.parse(document.getElementById("content").textContent);

render(
  html`
    <main>
      <${Heading} title=${name} sub="Optimized by Foldry ${report.foldry_version}" />
      <${Report} report=${report} texts=${texts} />
    </main>`,
  document.getElementById("root"),
);
