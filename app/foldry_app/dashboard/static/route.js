// The address after "#" names the view, so every view has a link.

import { useEffect, useState } from "foldry/vendor.js";

export function link(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#${path}${given.size ? `?${given}` : ""}`;
}

export const go = (path, query) => void (location.hash = link(path, query));

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  const [path, query] = hash.slice(1).split("?");
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}
