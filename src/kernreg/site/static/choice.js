// The reader's choice, which the address holds.
"use strict";

const FORM = document.getElementById("choice");

const byKey = (options, key) => options.find((option) => option.key === key);

/** Those with this key, or else all of the machine that has this name. */
function findSeries(name) {
  const [own, wanted] = [byKey(PAGE.series, name), name?.toLowerCase()];
  return own ? [own] : PAGE.series.filter(({ machine }) => machine.toLowerCase() === wanted);
}

/** Finds a version by its name, with or without a `v`, or by the start of its hash. */
function findVersion(versions, name) {
  const wanted = name
    ?.trim()
    .toLowerCase()
    .replace(/^v(?=\d)/, "");
  const begins = ({ key, label }) => key !== label && wanted?.length >= 7 && key.startsWith(wanted);
  return byKey(versions, wanted) ?? versions.find(begins);
}

/**
 * Calls `resolve(asked, lacks, mistyped)` for each new choice, and draws with the function that it returns.
 * An address may hold the `known` names. Returns the function that changes the choice.
 */
function follow(resolve, known) {
  let turn = 0;
  let choice = Object.fromEntries(new URLSearchParams(location.search));
  async function choose(changes = {}) {
    const asked = (choice = { ...choice, ...changes });
    const own = ++turn;
    const strays = Object.keys(asked).filter((name) => !known.includes(name));
    const notices = strays.map((name) => `This page takes ${known.join(", ")}, and no “${name}”.`);
    // What an address names in vain is said. What a new choice leaves behind is just replaced.
    const lacks = (name, found) => {
      if (own === 1 && asked[name] && !found)
        notices.push(`There are no results for “${asked[name]}”.`);
      return found;
    };
    try {
      const draw = await resolve(asked, lacks, strays.length > 0);
      if (own !== turn) return;
      choice = Object.fromEntries(Object.entries(draw()).filter(([, value]) => value));
      history.replaceState(
        null,
        "",
        `?${new URLSearchParams(choice)}`.replaceAll("%2C", ",") + location.hash,
      );
      if (notices.length) notices.push("Another choice is shown.");
    } catch (error) {
      notices.push(error.message);
      console.error(error);
    }
    show("notice", notices.join(" "));
  }
  FORM.onchange = ({ target }) => choose({ [target.name]: target.value });
  choose();
  return choose;
}

const offered = new Map();

function offer(name, options, chosen) {
  const select = FORM.elements[name];
  if (offered.get(name) !== options) {
    select.replaceChildren(...options.map(({ key, label }) => new Option(label, key)));
    select.parentElement.hidden = !options.some(({ label }) => label);
    offered.set(name, options);
  }
  select.value = chosen?.key;
}
