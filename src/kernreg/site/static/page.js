// What every page needs: building elements, loading data, and changing the address.
"use strict";

const ROOT = document.documentElement.dataset.root;
const PAGE = JSON.parse(document.getElementById("page").textContent);

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** A child that is a string always becomes text, and never markup. Empty children are left out. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const show = (id, ...children) => fill(byId(id), {}, children);
const paragraph = (...children) => html("p", {}, children);
const remark = (...children) => html("p", { class: "remark" }, children);
const small = (...children) => html("small", {}, children);
const badge = (tone, words = tone) => html("span", { class: `badge ${tone}` }, words);
const fold = (summary, ...children) => html("details", {}, html("summary", {}, summary), children);

function table(label, kind, headings, rows) {
  const head = headings.map((heading) => html("th", { scope: "col" }, heading));
  const cell = (content) => html("td", {}, content);
  const body = rows.map((cells) => html("tr", {}, cells.map(cell)));
  const content = html("table", { class: kind }, html("thead", {}, html("tr", {}, head)), body);
  return html("div", { role: "region", "aria-label": label }, content);
}

const loading = new Map();

/** Loads a data file. It is a script, because a page that is opened from disk may not fetch JSON. */
function load(path) {
  const start = (resolve, reject) => {
    const script = html("script", { src: ROOT + path });
    script.onload = () => resolve(script.data);
    script.onerror = () => {
      loading.delete(path);
      reject(new Error("Some data did not load. Reload: the site may have been published anew."));
    };
    document.head.append(script);
  };
  if (!loading.has(path)) loading.set(path, new Promise(start));
  return loading.get(path);
}

const readAddress = () => Object.fromEntries(new URLSearchParams(location.search));

function writeAddress(choice) {
  const query = new URLSearchParams(Object.entries(choice).filter(([, value]) => value));
  const search = query.size ? `?${query}`.replaceAll("%2C", ",") : location.pathname;
  history.replaceState(null, "", search + location.hash);
}

/** Marks each table that is wider than its box, so that the style sheet can say so. */
function markOverflow() {
  for (const box of all(".scroll"))
    box.classList.toggle("overflows", box.scrollWidth > box.clientWidth);
}

addEventListener("resize", markOverflow);
addEventListener("toggle", markOverflow, true);
