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
// The axis spans at least this share of the values, so that noise looks flat.
const LEAST_SPAN = 0.1;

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

/** Versions `start` to `stop` of a shape. A `bare` chart is only a line and its marks. */
function chart({ shape, unit, versions, at }, { start, stop, width, bare, pick }) {
  const places = Array.from({ length: stop - start }, (_, n) => start + n);
  const valued = places.filter((place) => shape.points[place]);
  const figures = valued.flatMap((place) => shape.points[place].slice(0, bare ? 1 : 3));
  const ticks = figures.length
    ? ticksFor([...figures, shape.budget ?? figures[0]], bare ? 2 : 5)
    : [];
  const remarks = shape.remarks
    .flatMap(({ tone, at: where }) => where.map((place) => ({ tone, place })))
    .filter(({ place }) => place >= start && place < stop);

  const [left, right, top] = [64, width - 12, 26];
  const bottom = top + (bare ? 50 : figures.length ? 220 : 0);
  const band = (right - left) / places.length;
  const x = (place) => left + (place - start + 0.5) * band;
  const y = (value) => bottom - ((bottom - top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const text = (attributes, words) => svg("text", attributes, words);
  const level = (value, kind) => svg("path", { class: kind, d: `M${left},${y(value)}H${right}` });

  const grid = ticks.map((tick) => [
    level(tick, "grid"),
    text({ class: "end", x: left - 6, y: y(tick) + 4 }, quantity(tick, unit)),
  ]);
  const budget = shape.budget != null &&
    ticks.length && [
      level(shape.budget, "budget"),
      text({ class: "end", x: right, y: y(shape.budget) - 4 }, "budget"),
    ];

  // The line breaks at a gap, and passes over a version that was never tried.
  const broken = new Set(remarks.map(({ place }) => place).filter((place) => !shape.points[place]));
  const move = (place, n) =>
    n && !broken.has(place - 1) && !broken.has(valued[n - 1] + 1) ? "L" : "M";
  const path = valued.map(
    (place, n) => `${move(place, n)}${x(place)},${y(shape.points[place][0])}h0`,
  );
  const dots = valued.map((place) => {
    const [value, low, high] = shape.points[place].map(y);
    return [
      svg("path", { class: "range", d: `M${x(place) - 4},${low}h8m-4,0V${high}m-4,0h8` }),
      svg(
        "circle",
        { cx: x(place), cy: value, r: 3 },
        svg("title", {}, quantity(shape.points[place][0], unit)),
      ),
    ];
  });

  const steps = shape.steps.filter(
    (step) => step.at >= start && step.at < stop && shape.points[step.at],
  );
  const flags = steps.map(({ at: place, verdict, shift }) => {
    const crowded = steps.some(
      (other) => other.at !== place && Math.abs(other.at - place) * band < 60,
    );
    const words = shift && !bare && !crowded ? amount(...shift) : "";
    return svg(
      "g",
      { class: verdict },
      svg("path", { class: "step", d: `M${x(place)},${top - 6}V${bottom}` }),
      text(
        { class: "mark", x: Math.min(x(place), width - (words ? 32 : 6)), y: top - 11 },
        `${MARKS[verdict]} ${words}`,
      ),
    );
  });
  const marks = remarks.map(({ tone, place }) =>
    text({ class: `mark ${tone}`, x: x(place), y: bottom + 16 }, MARKS[tone]),
  );

  const longest = Math.max(...places.map((place) => versions[place].label.length)) * 7;
  const slanted = !bare && longest > band;
  const every = Math.ceil((bare ? longest + 30 : 20) / band);
  const names = places
    .filter((place) => (place - (bare ? start : at)) % every === 0)
    .map((place) =>
      text(
        {
          class: `${slanted ? "end" : "middle"} ${place === at ? "chosen" : ""}`,
          transform: `translate(${x(place)},${bottom + 34}) rotate(${slanted ? -40 : 0})`,
        },
        versions[place].label,
      ),
    );

  const cursor = Math.max(4, Math.min(band, 40));
  const height = bottom + 42 + (slanted ? 0.65 * longest : 0);
  const onclick = (event) => {
    const across = event.clientX - event.currentTarget.getBoundingClientRect().left;
    pick(places[Math.floor((across - left) / band)] ?? at);
  };
  return svg(
    "svg",
    { class: "chart", width, height, onclick, "aria-hidden": true },
    svg("rect", {
      x: x(at) - cursor / 2,
      y: top - 24,
      width: cursor,
      height: bottom - top + 46,
      rx: 4,
    }),
    grid,
    budget,
    flags,
    svg("path", { class: "line", d: path.join("") }),
    !bare && dots,
    marks,
    names,
  );
}
