// A region of a graph, laid out by dagre.

import { graphlib, html, layout, useMemo } from "foldry/vendor.js";

const LONGEST_LABEL = 18;
const HEIGHTS = { operator: 26, more: 26 };

// The end of a tensor's name says the most about it.
const shorten = ({ label, kind }) =>
  kind !== "operator" && label.length > LONGEST_LABEL ? `…${label.slice(1 - LONGEST_LABEL)}` : label;

function laidOut(boxes) {
  const graph = new graphlib.Graph().setGraph({ nodesep: 12, ranksep: 18, marginx: 4, marginy: 4 });
  boxes.forEach((box, n) => {
    const text = shorten(box);
    graph.setNode(n, { ...box, text, width: 16 + 7 * text.length, height: HEIGHTS[box.kind] ?? 20 });
  });
  boxes.forEach(({ reads }, n) => reads.toReversed().forEach((source) => graph.setEdge(source, n, {})));
  layout(graph);
  return graph;
}

function curve([first, ...rest]) {
  const last = rest.at(-1);
  const bends = rest.slice(0, -1).map((point, n) => {
    const next = rest[n + 1];
    const end = next === last ? last : { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 };
    return `Q${point.x},${point.y} ${end.x},${end.y}`;
  });
  return `M${first.x},${first.y} ${bends.join(" ")} L${last.x},${last.y}`;
}

export function Drawing({ title, boxes }) {
  const graph = useMemo(() => laidOut(boxes), [boxes]);
  const { width, height } = graph.graph();
  const operators = boxes
    .filter(({ kind }) => kind in HEIGHTS)
    .map(({ label }) => label)
    .reverse();
  return html`
    <figure class=${title.toLowerCase()}>
      <figcaption>${title}</figcaption>
      ${
        boxes.length === 0
          ? html`<p class="hint">Nothing</p>`
          : html`
        <svg role="img" aria-label=${operators.join(", ") || "No operator"}
          viewBox="0 0 ${width} ${height}" width=${width}>
          ${graph.edges().map((edge) => html`<path d=${curve(graph.edge(edge).points)} />`)}
          ${graph
            .nodes()
            .map((id) => graph.node(id))
            .map(
              (box) => html`
            <g class=${box.kind} transform="translate(${box.x} ${box.y})">
              <title>${box.label}</title>
              <rect x=${-box.width / 2} y=${-box.height / 2} width=${box.width} height=${box.height} />
              <text>${box.text}</text>
            </g>`,
            )}
        </svg>`
      }
    </figure>`;
}
