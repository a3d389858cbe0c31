// The form of a workload's page and of a comparison. The address holds the reader's choice.
"use strict";

const FORM = byId("choice");

const byKey = (options, key) => options.find((option) => option.key === key);

/** Returns the picked GPU's series. If the address names one of them, it is `named`. */
function seriesOfGpu(asked) {
  const options = PAGE.series.filter(({ machine }) => machine === PICKER.value);
  return { options, named: byKey(options, asked.machine) };
}

/** Finds a version by its name, with or without a `v`, or by the start of its hash. */
function findVersion(versions, name = "") {
  const wanted = name
    .trim()
    .toLowerCase()
    .replace(/^v(?=\d)/, "");
  const isHash = ({ key, label }) => key !== label && wanted.length >= 7 && key.startsWith(wanted);
  return byKey(versions, wanted) ?? versions.find(isHash);
}

/** Returns one case of a version's snapshot, or null if it was not measured. */
function resultIn(snapshot, number) {
  const entry = snapshot[number] ?? null;
  if (!Array.isArray(entry)) return entry;
  const [value, kernels] = entry;
  const kernel = ([short, name, launches, seconds, config]) => {
    return { short, name, launches, seconds, config };
  };
  return { outcome: "ok", value, kernels: kernels.map(kernel) };
}

/**
 * Draws the page for each new choice, and returns the function that changes the choice.
 *
 * `resolve(asked, expect, isMistyped)` loads what the choice needs. It passes each thing that it has
 * looked up through `expect(name, found)`, and returns a function that draws the page and returns
 * the choice as it is shown. `parameters` are the names that the address may hold.
 */
function follow(resolve, parameters) {
  let choice = readAddress();
  let latest = 0;

  async function choose(changes = {}) {
    const asked = (choice = { ...choice, ...changes });
    const turn = ++latest;
    const unknown = Object.keys(asked).filter((name) => !parameters.includes(name));
    const notices = unknown.map(
      (name) => `This page takes ${parameters.join(", ")}, and no “${name}”.`,
    );
    if (turn === 1 && gpuNotice) notices.push(gpuNotice);

    // What the address or the last series had, and this series lacks, is reported. It is also
    // remembered, so that it comes back when the reader returns to a GPU that has it.
    const missing = {};
    const expect = (name, found) => {
      if ((turn === 1 || changes.machine) && asked[name] && !found) missing[name] = asked[name];
      return found;
    };
    try {
      const hasResults = seriesOfGpu(asked).options.length > 0;
      const draw = hasResults ? await resolve(asked, expect, unknown.length > 0) : () => asked;
      if (turn !== latest) return;
      byId("drawn").hidden = !hasResults;
      const shown = draw();
      writeAddress(shown);
      markOverflow();
      choice = { ...shown, ...missing };
      for (const [name, value] of Object.entries(missing))
        notices.push(`${PICKER.value} has no results for the ${name} “${value}”.`);
      if (notices.length) notices.push("Another choice is shown.");
    } catch (error) {
      notices.push(error.message);
      console.error(error);
    }
    show("notice", notices.join(" "));
    byId("drawn").dataset.ready = "";
  }

  FORM.onchange = ({ target }) => choose({ [target.name]: target.value });
  PICKER.addEventListener("change", () => choose({ machine: PICKER.value }));
  choose();
  return choose;
}

const offered = new Map();

/** Fills one of the form's lists. A long history has thousands of options, so they are reused. */
function offer(name, options, chosen) {
  const select = FORM.elements[name];
  if (offered.get(name) !== options) {
    select.replaceChildren(...options.map(({ key, label }) => new Option(label, key)));
    offered.set(name, options);
  }
  select.value = chosen?.key;
  const isNoChoice = name === "machine" ? options.length < 2 : !options.some(({ label }) => label);
  select.parentElement.hidden = isNoChoice;
}
