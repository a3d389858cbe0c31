// Elements. A string always becomes a text node, and never markup.
"use strict";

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
  const head = html(
    "tr",
    {},
    headings.map((each) => html("th", { scope: "col" }, each)),
  );
  const body = rows.map((cells) =>
    html(
      "tr",
      {},
      cells.map((each) => html("td", {}, each)),
    ),
  );
  const region = { class: "scroll", tabindex: 0, role: "region", "aria-label": label };
  return html("div", region, html("table", { class: kind }, html("thead", {}, head), body));
}
