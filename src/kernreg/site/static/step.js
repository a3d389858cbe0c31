// The panel on one version of one shape: what changed, which kernels moved, and where to go next.
"use strict";

// An engine launches dozens of kinds of kernel. All but this many are folded.
const MOST_KERNELS = 6;

function stepInWords(step, { unit, versions }) {
  const words = step.shift ? changeInWords(...step.shift, unit) : step.words;
  const values = step.shift?.map((value) => quantity(value, unit)).join(" → ");
  const reasons = step.why.map((reason) => html("li", {}, reason));
  return [
    paragraph(
      badge(step.tone, words),
      step.fixedAt != null && `, fixed by ${versions[step.fixedAt].label}`,
      values && `: typically ${values}`,
      step.interval && ` (interval: ${intervalInWords(step.interval, unit)})`,
      step.confirmed === true && ". Confirmed by a side-by-side run.",
      step.confirmed === false && ". Unconfirmed: the two versions did not run side by side.",
    ),
    html("ul", { class: "plain" }, reasons),
    step.blame && paragraph(html("b", {}, "Blame: "), `${step.blame}.`),
    step.note && paragraph(badge("acknowledged"), ` ${step.note}`),
  ];
}

/** Gives the figures of a version at which the shape has no finding. */
function pointInWords({ shape, unit, versions, at, from }) {
  const [point, before, problem] = [shape.points[at], shape.points[from], remarkAt(shape, at)];
  const problemInWords =
    problem && paragraph(badge(problem.tone), problem.reason && `: ${problem.reason}`);
  if (!point) return problemInWords ?? paragraph("This shape is not measured on this version.");
  const [value, low, high] = point.map((figure) => quantity(figure, unit));
  const isBetween = (step) => Math.min(from, at) < step.at && step.at <= Math.max(from, at);
  const findings = shape.steps.filter(isBetween).length;
  const figures = paragraph(
    value,
    low !== high && ` (${low} to ${high})`,
    shape.tokens && `, or ${quantity(shape.tokens / point[0], TOKEN_RATE)} tokens/s`,
    before && `. ${versions[from].label} had ${quantity(before[0], unit)}. `,
    before &&
      `This shape has ${findings ? counted(findings, "finding") : "no finding"} between them.`,
  );
  return [figures, problemInWords];
}

/**
 * Lists a kernel's machine code and launch sizes. What differs from the `other` side stands out,
 * and the list is folded if nothing does.
 */
function launchConfig({ config }, other) {
  const inWords = ([code, instructions, registers, local, shared, grid, block]) => [
    code && `code ${code.slice(0, 6)}`,
    code && counted(instructions, "instruction"),
    counted(registers, "register"),
    `${quantity(local, "bytes")} local`,
    `${quantity(shared, "bytes")} shared`,
    `grid ${grid.join("×")}`,
    `block ${block.join("×")}`,
  ];
  if (!config) return null;
  const theirs = inWords(other?.config ?? config);
  const facts = inWords(config).map(
    (fact, n) =>
      fact && [html("span", { class: fact === theirs[n] ? null : "changed" }, fact), " "],
  );
  const list = html("small", { class: "config" }, facts);
  const isUnchanged = other?.config && !list.querySelector(".changed");
  return isUnchanged ? fold(small("same launch"), list) : list;
}

const gainOf = ([before, after]) => (after?.seconds ?? 0) - (before?.seconds ?? 0);

/** `sides` has the kernel as each version launched it, or `undefined` if it did not. */
function kernelRow(sides) {
  const { short, name } = sides.findLast(Boolean);
  const code = (text) => html("code", {}, text);
  const cost = (kernel, side) => [
    quantity(kernel.seconds, "seconds"),
    kernel.launches > 1 && small(`${kernel.launches} launches`),
    launchConfig(kernel, sides[1 - side]),
  ];
  const costs = sides.map((kernel, side) => (kernel ? cost(kernel, side) : "not launched"));
  const gain = gainOf(sides);
  const change = `${gain < 0 ? "−" : "+"}${quantity(Math.abs(gain), "seconds")}`;
  const title = name === short ? code(short) : fold(code(short), code(name));
  return sides.length > 1 ? [title, ...costs, change] : [title, ...costs];
}

/** Each of the one or two `sides` has a version's `label` and its `kernels`. */
function kernelTable(sides) {
  const names = new Set(sides.flatMap(({ kernels }) => kernels.map(({ short }) => short)));
  if (!names.size) return null;
  const rows = [...names]
    .map((name) => sides.map(({ kernels }) => kernels.find(({ short }) => short === name)))
    .sort((one, other) => Math.abs(gainOf(other)) - Math.abs(gainOf(one)))
    .map(kernelRow);
  const labels = sides.map(({ label }) => label);
  const headings = sides.length > 1 ? ["Kernel", ...labels, "Change"] : ["Kernel", ...labels];
  const title = sides.length > 1 ? "Kernels, by how far they moved" : "Kernels";
  const rest = rows.slice(MOST_KERNELS);
  const more = counted(rest.length, "more kernel");
  return [
    html("h3", { id: "kernels" }, title),
    table(title, "kernels", headings, rows.slice(0, MOST_KERNELS)),
    rest.length && fold(more, table(more, "kernels", headings, rest)),
  ];
}

/** Loads the kernels of the chosen version, and of the one that it is compared with. */
async function loadKernels({ shape, versions, at, from }) {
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
  const links = [
    upstreamLinks(base, head),
    base && html("a", { href: `${ROOT}${PAGE.links.compare}?${pair}` }, "Compare all cases"),
    shape.graph && html("a", { href: ROOT + shape.graph }, "asv's graph of this shape"),
  ];
  const about = [`on ${series.machine}`, head.about].filter(Boolean).join(" · ");
  return [
    html("h2", {}, base && `${base.label} → `, head.label, " ", small(about)),
    steps.length ? steps.map((step) => stepInWords(step, view)) : pointInWords(view),
    kernelTable(kernels),
    html("p", { class: "links" }, links),
    command(commands, base, head),
    settingOf(base, head),
  ];
}
