// A library's map and findings, narrowed by name and by model. The address holds the choice.
"use strict";

const FILTER = document.getElementById("filter");

function narrow() {
  const { name, model } = Object.fromEntries(new FormData(FILTER));
  const words = name.toLowerCase().split(/\s+/);
  const named = ({ dataset }) => words.every((word) => dataset.name.toLowerCase().includes(word));
  for (const row of document.querySelectorAll(".map [data-name]")) {
    row.hidden = !named(row) || row.dataset.model !== model;
  }
  for (const item of document.querySelectorAll(".findings [data-name]")) {
    item.hidden =
      !named(item) || Boolean(model && !JSON.parse(item.dataset.models).includes(model));
  }
  const shown = document.querySelector(".map [data-name]:not([hidden])");
  document.getElementById("nothing").hidden = Boolean(shown);
  const choice = new URLSearchParams(Object.entries({ name, model }).filter(([, value]) => value));
  history.replaceState(
    null,
    "",
    `${choice.size ? `?${choice}` : location.pathname}${location.hash}`,
  );
  if (choice.size) for (const fold of document.querySelectorAll("details.more")) fold.open = true;
}

const asked = new URLSearchParams(location.search);
const models = [...FILTER.elements.model.options].map(({ value }) => value);
const model = models.find((each) => each.toLowerCase() === asked.get("model")?.toLowerCase());
if (asked.get("model") && !model) {
  const said = `No shape comes from “${asked.get("model")}”, so all are shown.`;
  document.getElementById("notice").textContent = said;
}
FILTER.elements.name.value = asked.get("name") ?? "";
FILTER.elements.model.value = model ?? "";
FILTER.hidden = false;
FILTER.oninput = narrow;
FILTER.onsubmit = (event) => event.preventDefault();
narrow();
// The newest revisions matter most.
for (const map of document.querySelectorAll(".scroll:has(.map)")) map.scrollLeft = map.scrollWidth;
