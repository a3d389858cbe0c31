// Where the time of an engine's step goes: a stacked bar for each version, by the kind of kernel.
// `shape.parts` has, for each version, the seconds of each of `PAGE.kinds`.
"use strict";

const sum = (values) => values.reduce((total, value) => total + value, 0);

function partsChart(view, area, pick) {
  const { parts } = view.shape;
  const traced = range(area.start, area.stop).filter((place) => parts[place]);
  const frame = frameFor([0, ...traced.map((place) => sum(parts[place]))], area);
  const bars = traced.map((place) => stackedBar(frame, place, parts[place]));
  return [
    html("h2", {}, "Where the step's time goes"),
    plot(frame, view, pick, bars),
    legend(view),
    remark("Click a version to see the kernels that moved in it."),
  ];
}

function stackedBar({ band, x, y }, place, seconds) {
  const width = Math.min(0.7 * band, 48);
  const pieces = seconds.map((own, kind) => {
    const below = sum(seconds.slice(0, kind));
    const box = { x: x(place) - width / 2, y: y(below + own), width };
    const title = svg("title", {}, `${PAGE.kinds[kind]}: ${quantity(own, "seconds")}`);
    const height = y(below) - y(below + own);
    return own > 0 && svg("rect", { class: `kind-${kind}`, ...box, height }, title);
  });
  return svg("g", { class: "bar" }, pieces);
}

/** Names the colours, with the figures of the chosen version. */
function legend({ shape: { parts }, versions, at }) {
  const chosen = parts[at];
  const items = PAGE.kinds.map((name, kind) => {
    const figures = chosen && ` ${quantity(chosen[kind], "seconds")}`;
    const isDrawn = parts.some((seconds) => seconds?.[kind] > 0);
    return isDrawn && html("li", { class: `kind-${kind}` }, name, small(figures));
  });
  const title = chosen && html("li", {}, html("b", {}, `In ${versions[at].label}:`));
  return html("ul", { class: "legend" }, title, items);
}
