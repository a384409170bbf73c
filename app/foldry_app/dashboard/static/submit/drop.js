// Files and folders that are dropped anywhere on the page.

import { useEffect, useState } from "foldry/vendor.js";

const promised = (object, method) => new Promise((resolve, reject) => object[method](resolve, reject));

async function filesBelow(node) {
  if (node.isFile) return [{ file: await promised(node, "file"), name: node.fullPath.slice(1), found: true }];
  const reader = node.createReader();
  const children = [];
  // A reader gives a folder's content in portions.
  for (let more; (more = await promised(reader, "readEntries")).length;) children.push(...more);
  const visible = children.filter(({ name }) => !name.startsWith("."));
  return (await Promise.all(visible.map(filesBelow))).flat();
}

function filesOf(item) {
  const node = item.webkitGetAsEntry();
  return node?.isDirectory ? filesBelow(node) : { file: item.getAsFile() };
}

/** Tells whether files are over the page. `onFiles` gets a promise of them; those in a folder are `found`. */
export function useDrop(onFiles) {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    function handle(event) {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type !== "drop") return;
      const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
      onFiles(Promise.all(items.map(filesOf)).then((files) => files.flat()));
    }
    const stop = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"])
      addEventListener(type, handle, { signal: stop.signal });
    return () => stop.abort();
  }, []);
  return isOver;
}
