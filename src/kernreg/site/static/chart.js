// The history of one shape, as SVG in the page's own colours.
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

/** Why a shape has no value at this place, or else what disturbed the value. */
const remarkAt = (shape, place) => shape.remarks.find(({ at }) => at.includes(place));

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Round values that enclose all the given ones. */
function ticksFor(values, count) {
  let low = values.reduce((one, other) => Math.min(one, other));
  let high = values.reduce((one, other) => Math.max(one, other));
  const lacking = Math.max(0, LEAST_SPAN * Math.abs(high) - (high - low)) / 2;
  [low, high] = high === low && !lacking ? [0, 1] : [low - lacking, high + lacking];
  if (low > 0 && low < high / 2) low = 0;
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((each) => each * decade >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

const range = (start, stop) => Array.from({ length: stop - start }, (_, n) => start + n);

/** Versions `start` to `stop` of a shape. A `bare` chart is only a line and its marks. */
function chart({ shape, unit, versions, at }, { start, stop, width, bare, pick }) {
  const frame = frameFor(shape, range(start, stop), width, bare);
  const { places, left, top, bottom, band, x } = frame;
  const [names, room] = versionNames(frame, versions, at);
  const cursor = Math.max(4, Math.min(band, 40));
  const onclick = (event) => {
    const across = event.clientX - event.currentTarget.getBoundingClientRect().left;
    pick(places[Math.floor((across - left) / band)] ?? at);
  };
  const chosen = { x: x(at) - cursor / 2, y: top - 24, width: cursor, height: bottom - top + 46 };
  const layers = [
    svg("rect", chosen),
    grid(frame, shape, unit),
    stepFlags(frame, shape),
    line(frame, shape),
    !bare && dots(frame, shape, unit),
    remarkMarks(frame, shape),
    names,
  ];
  return svg(
    "svg",
    { class: "chart", width, height: bottom + room, onclick, "aria-hidden": true },
    layers,
  );
}

/** Where a version and a value lie, in pixels. */
function frameFor(shape, places, width, bare) {
  const valued = places.filter((place) => shape.points[place]);
  const figures = valued.flatMap((place) => shape.points[place].slice(0, bare ? 1 : 3));
  // A budget that is far above would flatten the history.
  if (shape.budget && figures.some((value) => 3 * value >= shape.budget))
    figures.push(shape.budget);
  const ticks = figures.length ? ticksFor(figures, bare ? 2 : 5) : [];
  const [left, right, top] = [64, width - 12, 26];
  const bottom = top + (bare ? 50 : 220);
  const band = (right - left) / places.length;
  const x = (place) => left + (place - places[0] + 0.5) * band;
  const y = (value) => bottom - ((bottom - top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const shows = (place) => place >= places[0] && place <= places.at(-1);
  return { places, valued, ticks, bare, left, right, top, bottom, band, x, y, shows };
}

function grid({ ticks, left, right, y }, { budget }, unit) {
  const rule = (value, kind) => svg("path", { class: kind, d: `M${left},${y(value)}H${right}` });
  const label = (x, y, words) => svg("text", { class: "end", x, y }, words);
  return [
    ticks.map((tick) => [rule(tick, "grid"), label(left - 6, y(tick) + 4, quantity(tick, unit))]),
    budget &&
      budget <= ticks.at(-1) && [rule(budget, "budget"), label(right, y(budget) - 4, "budget")],
  ];
}

/** It breaks where a version gave no value, and passes over one that was never tried. */
function line({ valued, x, y }, { points, remarks }) {
  const gaps = new Set(remarks.flatMap(({ at }) => at).filter((place) => !points[place]));
  const path = valued.map((place, n) => {
    const joined = n && !gaps.has(place - 1) && !gaps.has(valued[n - 1] + 1);
    return `${joined ? "L" : "M"}${x(place)},${y(points[place][0])}h0`;
  });
  return svg("path", { class: "line", d: path.join("") });
}

function dots({ valued, x, y }, { points }, unit) {
  return valued.map((place) => {
    const [value, low, high] = points[place];
    return [
      svg("path", { class: "range", d: `M${x(place) - 4},${y(low)}h8m-4,0V${y(high)}m-4,0h8` }),
      svg("circle", { cx: x(place), cy: y(value), r: 3 }, svg("title", {}, quantity(value, unit))),
    ];
  });
}

function stepFlags({ bare, right, top, bottom, band, x, shows }, shape) {
  const steps = shape.steps.filter(({ at }) => shows(at) && shape.points[at]);
  return steps.map(({ at, verdict, shift }) => {
    const crowded = steps.some((other) => other.at !== at && Math.abs(other.at - at) * band < 60);
    const words = shift && !bare && !crowded ? amount(...shift) : "";
    const spot = { x: Math.min(x(at), words ? right - 20 : right), y: top - 11 };
    return [
      svg("path", { class: `step ${verdict}`, d: `M${x(at)},${top - 6}V${bottom}` }),
      svg("text", { class: `mark ${verdict}`, ...spot }, `${MARKS[verdict]} ${words}`),
    ];
  });
}

function remarkMarks({ bottom, x, shows }, { remarks }) {
  const mark = (tone, place) =>
    svg("text", { class: `mark ${tone}`, x: x(place), y: bottom + 16 }, MARKS[tone]);
  return remarks.map(({ tone, at }) => at.filter(shows).map((place) => mark(tone, place)));
}

/** As many as fit, and the height that they take. */
function versionNames({ places, bare, bottom, band, x }, versions, at) {
  const longest = 7 * Math.max(...places.map((place) => versions[place].label.length));
  const slanted = !bare && longest > band;
  const every = Math.ceil((bare ? longest + 30 : 20) / band);
  const name = (place) => {
    const kind = `${slanted ? "end" : "middle"} ${place === at ? "chosen" : ""}`;
    const transform = `translate(${x(place)},${bottom + 34}) rotate(${slanted ? -40 : 0})`;
    return svg("text", { class: kind, transform }, versions[place].label);
  };
  const named = places.filter((place) => (place - (bare ? 0 : at)) % every === 0);
  return [named.map(name), slanted ? 42 + 0.65 * longest : 42];
}
