// A workload's page. It turns the reader's choice into a `view`, and draws that.
"use strict";

// The charts and the heat map show this many versions at a time, under an overview of all.
const WINDOW = 24;
// The versions and the shapes that each key moves by.
const MOVES = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  PageUp: [-WINDOW, 0],
  PageDown: [WINDOW, 0],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};

// What is drawn. `at` is the place of the chosen version, and `from` that of the one before it.
let view;
// Where the last key or click leads. The next key goes on from there, even if it is not drawn yet.
let aim;

/** If the reader has chosen nothing yet, the page opens on its costliest finding. */
async function resolve(asked, expect) {
  const { options, named } = seriesOfGpu(asked);
  const series = named ?? options[0];
  const { metrics } = series;
  const opening = asked.metric || asked.shape || asked.version ? {} : series.opening;
  const metric =
    expect("metric", byKey(metrics, asked.metric)) ?? byKey(metrics, opening.metric) ?? metrics[0];
  const [versions, benchmark] = await Promise.all([series.versions, metric.history].map(load));
  const { shapes } = benchmark;
  const shape =
    expect("shape", byKey(shapes, asked.shape)) ?? byKey(shapes, opening.shape) ?? shapes[0];
  const version =
    expect("version", findVersion(versions, asked.version)) ?? byKey(versions, opening.version);
  const at = version ? versions.indexOf(version) : newestTried(shape);

  // A base that came with the address holds until another version is chosen.
  const keepsBase = !view || view.versions[view.at].key === versions[at].key;
  const base = keepsBase && expect("base", findVersion(versions, asked.base));
  const from = base ? versions.indexOf(base) : placeBefore(shape, at);
  const chosen = { ...benchmark, options, series, metric, versions, shape, at, from };
  const kernels = await loadKernels(chosen);

  return () => {
    view = aim = chosen;
    draw(kernels);
    const keys = { machine: series.key, metric: metric.key, shape: shape.key };
    return { ...keys, version: versions[at].key, base: base?.key };
  };
}

/** Returns the newest version with a value, or else the newest that says why it has none. */
function newestTried({ points, remarks }) {
  const valued = points.findLastIndex(Boolean);
  return valued >= 0 ? valued : Math.max(...remarks.flatMap(({ at }) => at));
}

function placeBefore({ steps, points }, at) {
  const step = steps.find((step) => step.at === at);
  return step?.from ?? points.findLastIndex((point, place) => point && place < at);
}

function draw(kernels) {
  const { options, series, metric, shapes, shape, versions, at, fixed, higherIsBetter } = view;
  offer("machine", options, series);
  offer("metric", series.metrics, metric);
  offer("shape", shapes, shape);
  offer("version", versions, versions[at]);
  show("chart-title", `${shape.tokens ? "Tokens per second" : metric.label} by version`);
  show("better", `${higherIsBetter || shape.tokens ? "Higher" : "Lower"} is better.`);
  show("fixed", fixed && `The same in every shape: ${fixed}.`);
  const remarkItem = ({ tone, reason, at: places }) =>
    html("li", {}, badge(tone), ` on ${spans(places, versions)}`, reason && `: ${reason}`);
  show("remarks", shape.remarks.map(remarkItem));
  show("extent", `The figures are of ${metric.label}.`);
  show("step", stepPanel(view, kernels));
  show("heatmap", heatmap(view, windowAround(view), pickAndReveal));
  drawCharts();
  revealChosenCell(byId("heatmap"));
  for (const tables of all("[data-series]")) tables.hidden = tables.dataset.series !== series.key;
}

function drawCharts() {
  const { shape, versions } = view;
  const width = Math.max(byId("chart").clientWidth, 240);
  const area = { ...windowAround(view), width };
  const whole = { start: 0, stop: versions.length, width, isOverview: true };
  const nothing = html("p", { class: "notice" }, "No version has a value for this shape.");
  show("overview", versions.length > WINDOW && historyChart(view, whole, pick));
  show("chart", shape.points.some(Boolean) ? historyChart(view, area, pick) : nothing);
  show("parts", shape.parts.some(Boolean) && partsChart(view, area, pickAndReveal));
}

/**
 * Returns the versions to show. The window moves by half its width at a time, so that the chosen
 * version has room on both sides. It leaves out the ends at which no shape was tried.
 */
function windowAround({ shapes, versions, at }) {
  const isTried = (place) =>
    place === at || shapes.some((shape) => shape.points[place] || remarkAt(shape, place));
  const places = range(0, versions.length);
  const [first, end] = [places.find(isTried), places.findLast(isTried) + 1];
  const centre = Math.round(at / (WINDOW / 2)) * (WINDOW / 2);
  const start = Math.max(first, Math.min(centre - WINDOW / 2, end - WINDOW));
  return { start, stop: Math.min(start + WINDOW, end) };
}

/** Returns, for example, "0.5.10 to 0.5.13, 0.5.20". */
function spans(places, versions) {
  const runs = [...Map.groupBy(places, (place, n) => place - n).values()];
  const ends = (run) => [...new Set([run[0], run.at(-1)])].map((place) => versions[place].label);
  const named = runs.map((run) => ends(run).join(" to "));
  return named.slice(0, 8).join(", ") + (named.length > 8 ? " and more" : "");
}

function pick(at, shape = aim.shape) {
  aim = { at, shape };
  return choose({ version: view.versions[at].key, shape: shape.key });
}

async function pickAndReveal(at, shape) {
  await pick(at, shape);
  document.querySelector("#step h2").scrollIntoView({ block: "center" });
}

function onKey(event) {
  if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [across, down] = MOVES[event.key];
  const place = Math.max(0, Math.min(aim.at + across, view.versions.length - 1));
  pick(place, view.shapes[view.shapes.indexOf(aim.shape) + down]);
}

const choose = follow(resolve, ["machine", "metric", "shape", "version", "base"]);
byId("chart").onkeydown = byId("heatmap").onkeydown = onKey;
addEventListener("resize", () => view && !byId("drawn").hidden && drawCharts());
