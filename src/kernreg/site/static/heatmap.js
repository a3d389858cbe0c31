// Shapes by versions. Only a step that noise cannot explain gets a colour.
"use strict";

function heatCell(shape, place, unit) {
  const [point, remark] = [shape.points[place], remarkAt(shape, place)];
  if (!point) return remark ? [remark.tone, `${MARKS[remark.tone]} ${remark.tone}`] : ["", ""];
  const step = shape.steps.find(({ at }) => at === place);
  if (step) {
    const words = step.shift ? amount(...step.shift) : "over budget";
    return [`${step.verdict} ${step.severity}`, `${MARKS[step.verdict]} ${words}`];
  }
  const before = shape.points.findLast((each, earlier) => each && earlier < place);
  if (!before || !(before[0] > 0)) return ["first", quantity(point[0], unit)];
  const percent = 100 * (point[0] / before[0] - 1);
  const digits = Math.abs(percent).toFixed(Math.abs(percent) < 10 ? 1 : 0);
  const words = `${digits === "0.0" ? "" : percent < 0 ? "−" : "+"}${digits}%`;
  return remark ? [remark.tone, `${MARKS[remark.tone]} ${words}`] : ["", words];
}

function heatmap({ shapes, shape, unit, versions, at }, { start, stop, pick }) {
  const places = range(start, stop);
  const head = places.map((place) => html("th", { scope: "col" }, versions[place].label));
  const rows = shapes.map((each) => {
    const cells = places.map((place) => {
      const [kind, words] = heatCell(each, place, unit);
      const chosen = each === shape && place === at ? "true" : null;
      return html(
        "td",
        { class: kind, "aria-current": chosen, onclick: () => pick(place, each, true) },
        words,
      );
    });
    return html("tr", {}, html("th", { scope: "row" }, each.label), cells);
  });
  return html(
    "table",
    { class: "heatmap" },
    html("thead", {}, html("tr", {}, html("td"), head)),
    rows,
  );
}

/** Scrolls the map, and not the page, to its chosen cell. */
function revealChosen(map) {
  const [box, corner, cell] = [
    map,
    map.querySelector("thead td"),
    map.querySelector("[aria-current]"),
  ].map((element) => element.getBoundingClientRect());
  const beyond = (before, past) => Math.min(0, before) + Math.max(0, past);
  map.scrollBy(
    beyond(cell.left - corner.right, cell.right - box.left - map.clientWidth),
    beyond(cell.top - corner.bottom, cell.bottom - box.top - map.clientHeight),
  );
}
