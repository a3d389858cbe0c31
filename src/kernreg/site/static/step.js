// The panel on one version of one shape: what changed, the kernels, and where to go from there.
"use strict";

function stepInWords(step, { unit, versions }) {
  const fixed = step.fixedAt == null ? "" : `, fixed by ${versions[step.fixedAt].label}`;
  const words = step.shift
    ? changeInWords(...step.shift, unit)
    : step.overBudget
      ? "over budget"
      : step.verdict;
  const levels = step.shift?.map((value) => quantity(value, unit)).join(" → ");
  const interval = step.interval && ` (interval: ${intervalInWords(step.interval, unit)})`;
  return [
    html(
      "p",
      {},
      badge(`${step.verdict} ${step.severity}`, words),
      fixed,
      levels && `: typically ${levels}`,
      interval,
    ),
    html(
      "ul",
      { class: "plain" },
      step.why.map((line) => html("li", {}, line)),
    ),
    step.blame && html("p", {}, html("b", {}, "Blame: "), `${step.blame}.`),
    step.note && html("p", {}, badge("acknowledged"), ` ${step.note}`),
  ];
}

function pointInWords({ shape, unit, versions, at, from }) {
  const [point, before, remark] = [shape.points[at], shape.points[from], remarkAt(shape, at)];
  const said = remark && html("p", {}, badge(remark.tone), remark.reason && `: ${remark.reason}`);
  if (!point) return said ?? html("p", {}, "Not measured.");
  const [value, low, high] = point.map((each) => quantity(each, unit));
  const between = shape.steps.filter(
    (step) => Math.min(from, at) < step.at && step.at <= Math.max(from, at),
  );
  const steps = between.length
    ? `the history shows ${counted(between.length, "step")} between them`
    : before && apart(point[0] / before[0]) >= 1.1
      ? `this reads ${changeInWords(before[0], point[0], unit)}, but is too noisy to call`
      : "the history shows no step";
  const against = before && `. ${versions[from].label} had ${quantity(before[0], unit)}: ${steps}.`;
  const rate = shape.tokens && `, or ${counted(Math.round(shape.tokens / point[0]), "token")}/s`;
  return [html("p", {}, value, low !== high && ` (${low} to ${high})`, rate, against), said];
}

/** A kernel's machine code and sizes. What `other` has otherwise stands out. */
function launchOf({ config }, other) {
  const parts = ([code, instructions, registers, local, shared, grid, block]) => [
    code && `code ${code.slice(0, 6)}`,
    code && counted(instructions, "instruction"),
    counted(registers, "register"),
    `${quantity(local, "bytes")} local`,
    `${quantity(shared, "bytes")} shared`,
    `grid ${grid.join("×")}`,
    `block ${block.join("×")}`,
  ];
  if (!config) return null;
  const theirs = parts(other?.config ?? config);
  return parts(config).map(
    (part, at) => part && html("small", { class: part === theirs[at] ? null : "changed" }, part),
  );
}

/** Each side has a version's `label` and its `kernels`. Those that moved most come first. */
function kernelTable(sides) {
  const kinds = Map.groupBy(
    sides.flatMap((side) => side.kernels),
    ({ short }) => short,
  );
  const pairs = [...kinds.keys()].map((short) =>
    sides.map((side) => side.kernels.find((kernel) => kernel.short === short)),
  );
  const moved = ([one, other]) => Math.abs((one?.seconds ?? 0) - (other?.seconds ?? 0));
  const rows = pairs
    .sort((one, other) => moved(other) - moved(one))
    .map((found) => {
      const { short, name } = found.findLast(Boolean);
      const costs = found.map((kernel, side) =>
        kernel
          ? [
              quantity(kernel.seconds, "seconds"),
              kernel.launches > 1 && html("small", {}, `${kernel.launches} launches`),
              launchOf(kernel, found[1 - side]),
            ]
          : "not launched",
      );
      const title =
        name === short
          ? html("code", {}, short)
          : html(
              "details",
              {},
              html("summary", {}, html("code", {}, short)),
              html("code", {}, name),
            );
      return [title, ...costs];
    });
  const heading = sides.length > 1 ? "Launches before and after" : "Launches";
  return (
    rows.length && [
      html("h3", { id: "kernels" }, heading),
      table(heading, "kernels", ["Kernel", ...sides.map(({ label }) => label)], rows),
    ]
  );
}

/** Loads the kernels of the two versions. */
async function kernelsOf({ shape, versions, at, from }) {
  if (shape.deviceCase == null) return [];
  const sides = [versions[from], versions[at]].filter(Boolean).map(async ({ label, snapshot }) => ({
    label,
    kernels: resultIn(await load(snapshot), shape.deviceCase)?.kernels,
  }));
  return (await Promise.all(sides)).filter(({ kernels }) => kernels?.length);
}

function stepPanel(view, kernels) {
  const { series, shape, versions, at, from, commands } = view;
  const [base, head] = [versions[from], versions[at]];
  const steps = shape.steps.filter((step) => step.at === at && (step.from ?? from) === from);
  const pair = base && new URLSearchParams({ machine: series.key, base: base.key, head: head.key });
  return [
    html("h2", {}, base && `${base.label} → `, head.label, " ", html("small", {}, head.about)),
    steps.length ? steps.map((step) => stepInWords(step, view)) : pointInWords(view),
    kernelTable(kernels),
    html(
      "p",
      { class: "links" },
      upstreamLinks(base, head),
      base && html("a", { href: `${ROOT}${PAGE.links.compare}?${pair}` }, "Compare all cases"),
      shape.graph && html("a", { href: ROOT + shape.graph }, "asv's graph of this shape"),
    ),
    command(commands, base, head),
    settingOf(base, head),
  ];
}
