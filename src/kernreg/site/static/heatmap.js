// The table of shapes by versions. Only a finding gets a colour.
"use strict";

/** Returns a cell's class and its text. */
function heatCell(shape, place, { unit, versions }) {
  const [point, problem] = [shape.points[place], remarkAt(shape, place)];
  if (!point) return problem ? [problem.tone, `${MARKS[problem.tone]} ${problem.tone}`] : ["", ""];
  const step = shape.steps.find(({ at }) => at === place);
  const previous = shape.points.findLastIndex((earlier, at) => earlier && at < place);
  if (step) {
    const words = step.shift ? amount(...step.shift) : step.words;
    // A gradual change is a total over several versions.
    const since = step.shift && step.from < previous ? ` since ${versions[step.from].label}` : "";
    return [step.tone, `${MARKS[step.verdict]} ${words}${since}`];
  }
  const before = shape.points[previous];
  if (!before || !(before[0] > 0)) return ["first", quantity(point[0], unit)];
  const words = signedPercent(point[0] / before[0]);
  return problem ? [problem.tone, `${MARKS[problem.tone]} ${words}`] : ["", words];
}

function heatmap(view, { start, stop }, pick) {
  const places = range(start, stop);
  const head = places.map((place) => html("th", { scope: "col" }, view.versions[place].label));
  const rows = view.shapes.map((shape) => {
    const cells = places.map((place) => {
      const [kind, words] = heatCell(shape, place, view);
      const current = shape === view.shape && place === view.at ? "true" : null;
      const onclick = () => pick(place, shape);
      return html("td", { class: kind, "aria-current": current, onclick }, words);
    });
    return html("tr", {}, html("th", { scope: "row" }, shape.label), cells);
  });
  const headRow = html("tr", {}, html("td"), head);
  return html("table", { class: "heatmap" }, html("thead", {}, headRow), rows);
}

/** Scrolls the heat map sideways, but not the page, until its chosen cell is in view. */
function revealChosenCell(map) {
  const box = map.getBoundingClientRect();
  const labels = map.querySelector("thead td").getBoundingClientRect();
  const cell = map.querySelector("[aria-current]").getBoundingClientRect();
  map.scrollBy(Math.min(0, cell.left - labels.right) + Math.max(0, cell.right - box.right), 0);
}
