// A workload's page: the reader's choice, and the parts that show it.
"use strict";

// Of a longer history, the chart and the heat map show this many versions, under an overview.
const WINDOW = 24;

let view;
// Where the last key or click leads. The next key goes on from there, drawn yet or not.
let aim;

/** The newest step that is still open, or else the newest that was a regression, or any; the largest of those. */
function mostTelling(shapes) {
  const steps = shapes.flatMap((shape) => shape.steps.map((step) => ({ shape, ...step })));
  const rank = ({ verdict, fixedAt }) => (verdict === "better" ? 0 : fixedAt == null ? 2 : 1);
  const size = ({ shift }) => (shift ? Math.abs(Math.log(shift[1] / shift[0])) : 0);
  return steps.sort(
    (one, other) => rank(other) - rank(one) || other.at - one.at || size(other) - size(one),
  )[0];
}

async function resolve(asked, lacks) {
  const series = lacks("machine", findSeries(asked.machine)[0]) ?? PAGE.series[0];
  const metric = lacks("metric", byKey(series.metrics, asked.metric)) ?? series.metrics[0];
  const [versions, benchmark] = await Promise.all([series.versions, metric.history].map(load));
  const { shapes } = benchmark;
  const shape =
    lacks("shape", byKey(shapes, asked.shape)) ?? mostTelling(shapes)?.shape ?? shapes[0];
  const version = lacks("version", findVersion(versions, asked.version));
  const at = version
    ? versions.indexOf(version)
    : (mostTelling([shape])?.at ?? versions.length - 1);

  // A base that came with the address holds until another version is chosen.
  const stays = !view || view.versions[view.at].key === versions[at].key;
  const base = stays && lacks("base", findVersion(versions, asked.base));
  const from = base
    ? versions.indexOf(base)
    : (shape.steps.find((step) => step.at === at)?.from ??
      shape.points.findLastIndex((point, place) => point && place < at));
  const chosen = { ...benchmark, series, metric, versions, shape, at, from };
  const kernels = await kernelsOf(chosen);

  return () => {
    view = aim = chosen;
    draw(kernels);
    return {
      machine: series.key,
      metric: metric.key,
      shape: shape.key,
      version: versions[at].key,
      base: base?.key,
    };
  };
}

function draw(kernels) {
  const { series, metric, shapes, shape, versions, at, fixed, higherIsBetter } = view;
  offer("machine", PAGE.series, series);
  offer("metric", series.metrics, metric);
  offer("shape", shapes, shape);
  offer("version", versions, versions[at]);
  show("better", `${higherIsBetter ? "Higher" : "Lower"} is better.`);
  show("fixed", fixed && `The same in every shape: ${fixed}.`);
  show(
    "remarks",
    shape.remarks.map(({ tone, reason, at: places }) =>
      html("li", {}, badge(tone), ` on ${spans(places, versions)}`, reason && `: ${reason}`),
    ),
  );
  show("extent", `${counted(shapes.length, "shape")} by ${counted(versions.length, "version")}.`);
  show("step", stepPanel(view, kernels));
  show("heatmap", heatmap(view, { ...windowAround(view), pick }));
  drawCharts();
  revealChosen(document.getElementById("heatmap"));
  for (const section of document.querySelectorAll("[data-machine]")) {
    section.hidden = section.dataset.machine !== series.key;
  }
}

function drawCharts() {
  const [width, stop] = [document.getElementById("chart").clientWidth, view.versions.length];
  show("overview", stop > WINDOW && chart(view, { start: 0, stop, width, bare: true, pick }));
  show(
    "chart",
    view.shape.points.some(Boolean)
      ? chart(view, { ...windowAround(view), width, pick })
      : html("p", { class: "notice" }, "No version has a value for this shape."),
  );
}

/** It moves by half its width at a time, so that the chosen version has room on both sides. */
function windowAround({ versions, at }) {
  const centre = Math.round(at / (WINDOW / 2)) * (WINDOW / 2);
  const start = Math.max(0, Math.min(centre - WINDOW / 2, versions.length - WINDOW));
  return { start, stop: Math.min(start + WINDOW, versions.length) };
}

/** Such as "0.5.10 to 0.5.13, 0.5.20". */
function spans(places, versions) {
  const runs = [...Map.groupBy(places, (place, n) => place - n).values()];
  const named = runs.map((run) =>
    [...new Set([run[0], run.at(-1)])].map((place) => versions[place].label).join(" to "),
  );
  return named.slice(0, 8).join(", ") + (named.length > 8 ? " and more" : "");
}

/** A click far from the panel `reveals` it. */
async function pick(at, shape = aim.shape, reveals = false) {
  aim = { at, shape };
  await choose({ version: view.versions[at].key, shape: shape.key });
  if (reveals) document.querySelector("#step h2").scrollIntoView({ block: "center" });
}

function onKey(event) {
  const [{ versions, shapes }, { shape, at }] = [view, aim];
  const moves = {
    ArrowLeft: [-1, 0],
    ArrowRight: [1, 0],
    ArrowUp: [0, -1],
    ArrowDown: [0, 1],
    PageUp: [-WINDOW, 0],
    PageDown: [WINDOW, 0],
    Home: [-Infinity, 0],
    End: [Infinity, 0],
  };
  if (!(event.key in moves) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [across, down] = moves[event.key];
  const place = Math.max(0, Math.min(at + across, versions.length - 1));
  pick(place, shapes[shapes.indexOf(shape) + down]);
}

const choose = follow(resolve, ["machine", "metric", "shape", "version", "base"]);
for (const id of ["chart", "heatmap"]) document.getElementById(id).onkeydown = onKey;
addEventListener("resize", () => view && drawCharts());
