// The filter of a library's page and of the tables. The address holds the reader's choice.
// A model swaps in the answer that was published for its shapes. A name only hides rows.
"use strict";

const FILTER = byId("filter");
const FILTERED = byId("filtered");
const UNFILTERED = FILTERED.innerHTML;

/** Drops case, spaces and punctuation, so that "rms_norm" finds "RMS norm" and "RmsNorm". */
const squeezed = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

function filterByName() {
  const words = FILTER.elements.name.value.split(/\s+/).map(squeezed).filter(Boolean);
  for (const item of all("[data-name]", FILTERED))
    item.hidden = !words.every((word) => squeezed(item.dataset.name).includes(word));

  const matchesIn = (element) => all("[data-name]:not([hidden])", element).length;
  for (const group of all("[data-group]", FILTERED)) {
    group.hidden = !matchesIn(group);
    if (group.matches(".more")) group.open = words.length > 0;
  }
  for (const count of all("[data-count]", FILTERED))
    count.textContent = matchesIn(count.closest("[data-group]"));
  // The headline is about all workloads, so it must not stand above the findings of a few.
  for (const whole of all("[data-unfiltered]", FILTERED)) whole.hidden = words.length > 0;
  for (const notice of all("[data-nothing]", FILTERED))
    notice.hidden = matchesIn(notice.parentElement) > 0;
  writeAddress({ ...readAddress(), ...Object.fromEntries(new FormData(FILTER)) });
  showGpu();
}

async function filterByModel() {
  const model = FILTER.elements.model.value;
  try {
    // This markup comes from the same template as the page, and is escaped like it.
    const markup = model ? await load(PAGE.models[model]) : UNFILTERED;
    if (model !== FILTER.elements.model.value) return;
    FILTERED.innerHTML = markup;
    FILTERED.dataset.model = model; // The browser tests wait for this.
    filterByName();
  } catch (error) {
    show("notice", error.message);
  }
}

/** A model goes by its label, such as "deepseek-v3 on 8 GPUs", or by its name alone. */
function findModel(name) {
  const labels = Object.keys(PAGE.models ?? {});
  const isNamed = (label) => label.toLowerCase() === name.toLowerCase();
  return labels.find(isNamed) ?? labels.find((label) => isNamed(label.replace(/ on \d+ GPUs$/, "")));
}

const { name: askedName = "", model: askedModel = "" } = readAddress();
if (askedModel && !findModel(askedModel))
  show("notice", gpuNotice, ` No shape comes from “${askedModel}”, so all are shown.`);
FILTER.elements.name.value = askedName;
FILTER.elements.model.value = findModel(askedModel) ?? "";
FILTER.elements.name.oninput = filterByName;
FILTER.elements.model.onchange = filterByModel;
FILTER.onsubmit = (event) => event.preventDefault();
FILTER.hidden = false;
filterByModel();
