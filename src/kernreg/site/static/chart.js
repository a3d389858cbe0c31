// The history of one shape, as SVG. A `place` is the index of a version in its series.
"use strict";

const MARKS = {
  worse: "▲",
  better: "▼",
  unsure: "?",
  disturbed: "?",
  wrong: "✕",
  failed: "!",
  skipped: "∅",
};
// The axis spans at least this share of the values, so that noise looks flat and a small step small.
const LEAST_SPAN = 0.4;

/** Returns why a shape has no value at this place, or else what disturbed the value. */
const remarkAt = (shape, place) => shape.remarks.find(({ at }) => at.includes(place));

const range = (start, stop) => Array.from({ length: stop - start }, (_, n) => start + n);

/** Returns about `count` round values that enclose all the given ones. */
function ticksFor(values, count) {
  if (!values.length) return [];
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const padding = Math.max(0, LEAST_SPAN * Math.abs(high) - (high - low)) / 2;
  [low, high] = high === low && !padding ? [0, 1] : [low - padding, high + padding];
  if (low > 0 && low < high / 2) low = 0;
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  return range(Math.floor(low / step), Math.ceil(high / step) + 1).map((n) => n * step);
}

/** Returns where each version and each value lies, in pixels. An overview is a low, plain chart. */
function frameFor(values, { start, stop, width, isOverview }) {
  const places = range(start, stop);
  const ticks = ticksFor(values, isOverview ? 2 : 5);
  const [left, right, top] = [64, width - 12, 26];
  const bottom = top + (isOverview ? 50 : 220);
  const band = (right - left) / places.length;
  const x = (place) => left + (place - start + 0.5) * band;
  const y = (value) => bottom - ((bottom - top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const shows = (place) => place >= start && place < stop;
  return { places, ticks, isOverview, width, left, right, top, bottom, band, x, y, shows };
}

/** Puts the layers on a grid, over the names of the versions. A click picks a version. */
function plot(frame, { versions, at, unit }, pick, ...layers) {
  const { places, ticks, width, left, top, bottom, band, x, y } = frame;
  const grid = ticks.map((tick) => [
    rule(frame, tick, "grid"),
    svg("text", { class: "end", x: left - 6, y: y(tick) + 4 }, quantity(tick, unit)),
  ]);
  const cursorWidth = Math.max(4, Math.min(band, 64));
  const cursor = svg("rect", {
    class: "cursor",
    x: x(at) - cursorWidth / 2,
    y: top - 24,
    width: cursorWidth,
    height: bottom - top + 46,
  });
  const onclick = (event) => {
    const across = event.clientX - event.currentTarget.getBoundingClientRect().left;
    pick(places[Math.floor((across - left) / band)] ?? at);
  };
  const [names, namesHeight] = versionNames(frame, versions, at);
  const attributes = { class: "chart", width, height: bottom + namesHeight, "aria-hidden": true };
  return svg("svg", { ...attributes, onclick }, cursor, grid, layers, names);
}

function rule({ left, right, y }, value, kind) {
  return svg("path", { class: kind, d: `M${left},${y(value)}H${right}` });
}

/** Returns as many names as fit, and the height that they take. */
function versionNames({ places, isOverview, bottom, band, x }, versions, at) {
  const longest = 7 * Math.max(...places.map((place) => versions[place].label.length));
  const isSlanted = !isOverview && longest > band;
  const every = Math.ceil((isOverview ? longest + 30 : 20) / band);
  const name = (place) => {
    const kind = `${isSlanted ? "end" : "middle"} ${place === at ? "chosen" : ""}`;
    const transform = `translate(${x(place)},${bottom + 34}) rotate(${isSlanted ? -40 : 0})`;
    return svg("text", { class: kind, transform }, versions[place].label);
  };
  const named = places.filter((place) => (place - (isOverview ? 0 : at)) % every === 0);
  return [named.map(name), isSlanted ? 42 + 0.65 * longest : 42];
}

/** Turns the times of an engine's step into tokens per second. */
function asTokenRates(view) {
  const { shape } = view;
  const rates = ([time, low, high]) => [time, high, low].map((seconds) => shape.tokens / seconds);
  const points = shape.points.map((point) => point && rates(point));
  const budget = shape.budget && shape.tokens / shape.budget;
  return { ...view, unit: TOKEN_RATE, shape: { ...shape, points, budget } };
}

/** Draws the versions from `area.start` up to `area.stop`. */
function historyChart(timesView, area, pick) {
  const view = timesView.shape.tokens ? asTokenRates(timesView) : timesView;
  const { shape, unit } = view;
  const valued = range(area.start, area.stop).filter((place) => shape.points[place]);
  const values = valued.flatMap((place) => shape.points[place].slice(0, area.isOverview ? 1 : 3));
  // A budget that is far above the values would flatten the history.
  const showsBudget = shape.budget && values.some((value) => 3 * value >= shape.budget);
  const frame = frameFor(showsBudget ? [...values, shape.budget] : values, area);
  return plot(
    frame,
    view,
    pick,
    showsBudget && budgetLine(frame, shape.budget),
    stepFlags(frame, shape),
    line(frame, shape, valued),
    !area.isOverview && valued.map((place) => dot(frame, place, shape.points[place], unit)),
    remarkMarks(frame, shape),
  );
}

function budgetLine(frame, budget) {
  const label = svg("text", { class: "end", x: frame.right, y: frame.y(budget) - 4 }, "budget");
  return [rule(frame, budget, "budget"), label];
}

/** The line breaks at a version that gave no value, and passes over one that was never tried. */
function line({ x, y }, { points, remarks }, valued) {
  const gaps = new Set(remarks.flatMap(({ at }) => at).filter((place) => !points[place]));
  const path = valued.map((place, n) => {
    const isJoined = n && !gaps.has(place - 1) && !gaps.has(valued[n - 1] + 1);
    return `${isJoined ? "L" : "M"}${x(place)},${y(points[place][0])}h0`;
  });
  return svg("path", { class: "line", d: path.join("") });
}

function dot({ x, y }, place, [value, low, high], unit) {
  return [
    svg("path", { class: "range", d: `M${x(place) - 4},${y(low)}h8m-4,0V${y(high)}m-4,0h8` }),
    svg("circle", { cx: x(place), cy: y(value), r: 3 }, svg("title", {}, quantity(value, unit))),
  ];
}

function stepFlags({ isOverview, right, top, bottom, band, x, shows }, shape) {
  const steps = shape.steps.filter(({ at }) => shows(at) && shape.points[at]);
  return steps.map(({ at, verdict, shift, tone }) => {
    const isCrowded = steps.some((other) => other.at !== at && Math.abs(other.at - at) * band < 60);
    let words = MARKS[verdict];
    if (shift && !isOverview && !isCrowded) {
      // A rate falls when it gets worse, so an upward mark beside it would mislead.
      words = shape.tokens ? signedPercent(shift[0] / shift[1]) : `${words} ${amount(...shift)}`;
    }
    const spot = { x: Math.min(x(at), words.length > 1 ? right - 20 : right), y: top - 11 };
    return [
      svg("path", { class: `step ${tone}`, d: `M${x(at)},${top - 6}V${bottom}` }),
      svg("text", { class: `mark ${tone}`, ...spot }, words),
    ];
  });
}

function remarkMarks({ bottom, x, shows }, { remarks }) {
  const mark = (tone, place) =>
    svg("text", { class: `mark ${tone}`, x: x(place), y: bottom + 16 }, MARKS[tone]);
  return remarks.map(({ tone, at }) => at.filter(shows).map((place) => mark(tone, place)));
}
