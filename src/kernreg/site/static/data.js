// Data, as site/data.py writes it.
"use strict";

const ROOT = document.documentElement.dataset.root;
const PAGE = JSON.parse(document.getElementById("page").textContent);

const loading = new Map();

function load(path) {
  const fetched = (resolve, reject) => {
    const script = html("script", { src: ROOT + path });
    script.onload = () => resolve(script.data);
    script.onerror = () => {
      loading.delete(path);
      reject(new Error("Some data did not load. Reload: the site may have been published anew."));
    };
    document.head.append(script);
  };
  if (!loading.has(path)) loading.set(path, new Promise(fetched));
  return loading.get(path);
}

/** One case of a version's snapshot. Null if it was not measured. */
function resultIn(snapshot, number) {
  const entry = snapshot[number] ?? null;
  if (!Array.isArray(entry)) return entry;
  const [value, kernels] = entry;
  return {
    outcome: "ok",
    value,
    kernels: kernels.map(([short, name, launches, seconds, config]) => ({
      short,
      name,
      launches,
      seconds,
      config,
    })),
  };
}
