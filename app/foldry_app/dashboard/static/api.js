// The public HTTP API. Whatever goes wrong is thrown as a problem document.

import { useEffect, useState } from "foldry/vendor.js";

const KEY = "foldry.key";
const POLL_MS = 1000;
const DISCONNECTED = {
  code: "disconnected",
  title: "The server does not answer",
  detail: "Check that foldry serve is running and that you can reach it. Queued jobs are kept.",
};

export const key = {
  get: () => localStorage.getItem(KEY),
  set: (text) => (text ? localStorage.setItem(KEY, text) : localStorage.removeItem(KEY)),
};
const authorization = () => (key.get() ? { Authorization: `Bearer ${key.get()}` } : {});

async function checked(response) {
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const isOurs = response.headers.get("content-type") === "application/problem+json";
  throw isOurs ? await response.json() : DISCONNECTED;
}

const disconnected = () => Promise.reject(DISCONNECTED);

export function request(path, { method = "GET", json, signal } = {}) {
  const headers = { ...authorization(), ...(json && { "Content-Type": "application/json" }) };
  return fetch(path, { method, headers, signal, body: json && JSON.stringify(json) }).then(
    checked,
    disconnected,
  );
}

export const call = (path, options) =>
  request(path, options).then((answer) => answer.json().catch(disconnected));
export const post = (path, json) => call(path, { method: "POST", json });

/** Unlike fetch, XMLHttpRequest tells how far an upload has come. */
export async function upload(file, onProgress, signal) {
  // Sending a file that has changed would fail just like a lost connection.
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw { title: `${file.name} cannot be read`, detail: "If it has changed or moved, choose it again." };
    });
  if (signal.aborted) throw null;
  const xhr = new XMLHttpRequest();
  xhr.open("POST", "v1/files");
  for (const header of Object.entries(authorization())) xhr.setRequestHeader(...header);
  xhr.upload.onprogress = (event) => onProgress(event.loaded);
  signal.addEventListener("abort", () => xhr.abort());
  return new Promise((resolve, reject) => {
    const headers = () => ({ "content-type": xhr.getResponseHeader("content-type") });
    xhr.onload = () => resolve(new Response(xhr.response, { status: xhr.status, headers: headers() }));
    xhr.onerror = () => reject(DISCONNECTED);
    xhr.onabort = () => reject(null);
    xhr.send(file.slice(0, file.size, "application/octet-stream"));
  })
    .then(checked)
    .then((answer) => answer.json());
}

export function save(url, name) {
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
}

export async function download(path, name) {
  // A plain link streams to disk, but cannot carry a key.
  if (!key.get()) return save(path, name);
  const url = URL.createObjectURL(await (await request(path)).blob().catch(disconnected));
  save(url, name);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** A document that is fetched again for as long as it `isLive`, or the server is away. */
export function useResource(path, isLive = () => false) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let timer;
    async function look(isFirst) {
      let again = true;
      try {
        if (isFirst || !document.hidden) {
          const data = await call(path, {
            signal: AbortSignal.any([stop.signal, AbortSignal.timeout(20_000)]),
          });
          setState({ path, data });
          again = isLive(data);
        }
      } catch (problem) {
        if (stop.signal.aborted) return;
        again = !(problem.status < 500);
        setState((old) => ({ path, problem, data: again && old.path === path ? old.data : undefined }));
      }
      if (again && !stop.signal.aborted) timer = setTimeout(look, POLL_MS);
    }
    if (path) look(true);
    return () => (stop.abort(), clearTimeout(timer));
  }, [path, round]);
  return { ...(state.path === path && state), refresh: () => setRound(round + 1) };
}

export const always = () => true;

/** Makes handlers of asynchronous steps, and keeps the problem that one ended with. */
export function useAction() {
  const [state, setState] = useState({});
  const act = (step) => async (event) => {
    event?.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    try {
      await step();
      setState({});
    } catch (problem) {
      setState({
        problem: problem instanceof Error ? { title: "That did not work", detail: problem.message } : problem,
      });
    }
  };
  return { ...state, act };
}
