// What the pages share. These are plain scripts, since a page opened from disk may not load modules.
"use strict";

const ROOT = document.documentElement.dataset.root;
const PAGE = JSON.parse(document.getElementById("page").textContent);
const FORM = document.getElementById("choice");

// ---- Elements. A string always becomes a text node, and never markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const badge = (tone, words = tone) => html("span", { class: `badge ${tone}` }, words);

function show(id, ...children) {
  document.getElementById(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
}

function table(label, kind, headings, rows) {
  const head = html("tr", {}, headings.map((each) => html("th", { scope: "col" }, each)));
  const body = rows.map((cells) => html("tr", {}, cells.map((each) => html("td", {}, each))));
  const region = { class: "scroll", tabindex: 0, role: "region", "aria-label": label };
  return html("div", region, html("table", { class: kind }, html("thead", {}, head), body));
}

// ---- Numbers, as report/units.py writes them.

const SCALES = {
  seconds: [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]],
  bytes: [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]],
};

const threeDigits = (value) =>
  Math.abs(value) >= 99.95 && Math.abs(value) < 1e9 ? value.toFixed(0) : value.toPrecision(3);

function quantity(value, unit) {
  if (!value) return "0";
  if (!Object.hasOwn(SCALES, unit)) return threeDigits(value);
  const fits = ([, scale]) => Math.abs(value) >= 0.9995 * scale;
  const [name, scale] = SCALES[unit].find(fits) ?? SCALES[unit].at(-1);
  return `${threeDigits(value / scale)} ${name}`;
}

/** Of a ratio and its inverse, the one above 1. */
const apart = (ratio) => Math.max(ratio, 1 / ratio);

/** How far apart two values are, either way: "7.0%" or "4.59×". Empty if they have no ratio. */
function amount(before, after, small = apart(after / before) < 1.1) {
  if (!(before > 0 && after > 0)) return "";
  const ratio = apart(after / before);
  return small ? `${(100 * (ratio - 1)).toFixed(1)}%` : `${threeDigits(ratio)}×`;
}

const direction = (rose, unit) => (unit === "seconds" ? ["faster", "slower"] : ["lower", "higher"])[+rose];

function changeInWords(before, after, unit) {
  if (before === after) return "no change";
  return `${amount(before, after)} ${direction(after > before, unit)}`.trim();
}

/** An interval of ratios, such as "3.83× to 4.47× slower". */
function intervalInWords([low, high], unit) {
  const [one, other] = [low, high].map((end) => amount(1, end, apart(Math.sqrt(low * high)) < 1.1));
  const [down, up] = [false, true].map((rose) => direction(rose, unit));
  if (low > 1) return `${one} to ${other} ${up}`;
  return high < 1 ? `${other} to ${one} ${down}` : `${one} ${down} to ${other} ${up}`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// ---- Data, as site/data.py writes it.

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
  const [value, [position, error, smallest, fluke, margin, sure, suspect], doubts, kernels] = entry;
  return {
    ...{ outcome: "ok", value, position, error, smallest, fluke, margin, sure, suspect, doubts },
    kernels: kernels.map(([short, name, launches, seconds]) => ({ short, name, launches, seconds })),
  };
}

// ---- The reader's choice, which the address holds.

/** Finds a version by its name, with or without a `v`, or by the start of its hash. */
function findVersion(versions, name) {
  const wanted = name?.trim().toLowerCase().replace(/^v(?=\d)/, "");
  const begins = ({ key, label }) => key !== label && wanted?.length >= 7 && key.startsWith(wanted);
  return versions.find(({ key }) => key === wanted) ?? versions.find(begins);
}

/**
 * Calls `resolve(asked, lacks)` for each new choice, and draws with the function that it returns.
 * Returns the function that changes the choice.
 */
function follow(resolve) {
  let turn = 0;
  let choice = Object.fromEntries(new URLSearchParams(location.search));
  async function choose(changes = {}) {
    const asked = (choice = { ...choice, ...changes });
    const own = ++turn;
    const notices = [];
    // What an address names in vain is said. What a new choice leaves behind is just replaced.
    const lacks = (name, found) => {
      if (own === 1 && asked[name] && !found) notices.push(`There are no results for “${asked[name]}”.`);
      return found;
    };
    try {
      const draw = await resolve(asked, lacks);
      if (own !== turn) return;
      choice = Object.fromEntries(Object.entries(draw()).filter(([, value]) => value));
      history.replaceState(null, "", `?${new URLSearchParams(choice)}`.replaceAll("%2C", ","));
      if (notices.length) notices.push("Another choice is shown.");
    } catch (error) {
      notices.push(error.message);
      console.error(error);
    }
    show("notice", notices.join(" "));
  }
  FORM.onchange = ({ target }) => choose({ [target.name]: target.value });
  choose();
  return choose;
}

const offered = new Map();

function offer(name, options, chosen) {
  const select = FORM.elements[name];
  if (offered.get(name) !== options) {
    select.replaceChildren(...options.map(({ key, label }) => new Option(label, key)));
    select.parentElement.hidden = !options.some(({ label }) => label);
    offered.set(name, options);
  }
  select.value = chosen.key;
}

// ---- Where to go from a pair of versions. `base` may be missing.

function upstreamLinks(base, head) {
  const address = (template, names) =>
    template.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(names[field]?.key));
  const link = (template, names, words) =>
    template && html("a", { href: address(template, names), rel: "noreferrer" }, words);
  return [
    link(PAGE.links.revision, { version: head }, `${head.label} upstream ↗`),
    base && link(PAGE.links.diff, { before: base, after: head }, `Diff from ${base.label} ↗`),
  ];
}

function command({ pair, alone }, base, head) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  const words = (base ? pair : alone).map((word) =>
    quoted(word.replace(/\{(base|head)\}/, (_, name) => ({ base, head })[name].label)));
  return [html("p", { class: "remark" }, "To measure it yourself:"), html("pre", {}, words.join(" "))];
}
