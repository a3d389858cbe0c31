// The page that compares two versions. It shows the answers of site/comparisons.py, and judges nothing.
"use strict";

// The groups of cases in the order of the page, each with its tone and the words after "3 cases".
const GROUPS = {
  wrong: ["wrong", "with wrong output"],
  failed: ["failed", "failed"],
  lost: ["lost", "no longer run"],
  worse: ["worse", "worse"],
  unknown: ["failed", "not measured, by the workload's or the machine's fault"],
  doubtful: ["unsure", "in doubt"],
  better: ["better", "better"],
  unsure: ["unsure", "too noisy to call"],
  same: ["same", "the same"],
  retired: ["skipped", "retired"],
  unjudged: ["skipped", "with figures alone"],
};
const FOLDED_GROUPS = ["same", "unsure", "retired"];

/** Returns the first of the series that has all the named versions, or else the first of all. */
async function seriesWith(names, options) {
  for (const series of options) {
    const versions = await load(series.versions);
    if (names.every((name) => !name || findVersion(versions, name))) return series;
  }
  return options[0];
}

async function resolve(asked, _, isMistyped) {
  const { options, named } = seriesOfGpu(asked);
  // An address that names no GPU gets one that has its versions.
  const candidates = asked.machine ? options : [...options, ...PAGE.series];
  const series = named ?? (await seriesWith([asked.base, asked.head], candidates));
  const files = [series.versions, series.cases, series.pairs];
  const [versions, cases, pairs] = await Promise.all(files.map(load));
  // After a mistyped parameter no version is assumed, since a verdict on it would mislead.
  const choose = (name, usual) => (name ? findVersion(versions, name) : !isMistyped && usual);
  const head = choose(asked.head, versions.at(-1));
  const base = choose(asked.base, versions[versions.indexOf(head) - 1] ?? head);
  const isPair = base && head && base !== head;
  const snapshots = isPair && (await Promise.all([base.snapshot, head.snapshot].map(load)));
  const published = isPair && pairs[`${versions.indexOf(base)}-${versions.indexOf(head)}`];
  const answer = published && (await load(published));

  return () => {
    PICKER.value = series.machine;
    showGpu();
    offer("machine", seriesOfGpu(asked).options, series);
    offer("base", versions, base);
    offer("head", versions, head);
    if (isPair) {
      drawPair(rowsOf(cases, snapshots, answer), answer, series, base, head);
    } else {
      show("answer", html("h2", {}, badge("skipped", whyNoPair(asked, versions, series))));
      show("cases");
    }
    return { machine: series.key, base: base?.key ?? asked.base, head: head?.key ?? asked.head };
  };
}

function whyNoPair(asked, versions, { machine, label }) {
  const place = label ? `${machine} (${label})` : machine;
  const missing = [asked.base, asked.head].find((name) => name && !findVersion(versions, name));
  if (missing) return `“${missing}” is not measured on ${place}`;
  if (versions.length > 1) return "Choose two different versions";
  return `Only ${versions[0].label} is measured on ${place}`;
}

/** Returns the rows of the page, the costliest first. A pair with no answer gets its figures. */
function rowsOf(cases, snapshots, answer) {
  const row = (finding, [number, figures, ...remarks]) => {
    const [then, now] = snapshots.map((snapshot) => resultIn(snapshot, number));
    return { ...cases[number], finding, then, now, figures, remarks };
  };
  if (answer) return answer.findings.flatMap((found) => found.rows.map((own) => row(found, own)));
  const withFigures = (own) => {
    const bothRan = own.then.outcome === "ok" && own.now.outcome === "ok";
    return { ...own, figures: bothRan ? [own.then.value, own.now.value] : [] };
  };
  const unjudged = cases.map((_, number) => row({ group: "unjudged" }, [number, []]));
  return unjudged.filter(({ then, now }) => then && now).map(withFigures);
}

function drawPair(rows, answer, series, base, head) {
  const grouped = Map.groupBy(rows, ({ finding }) => finding.group);
  const groups = Object.keys(GROUPS).filter((name) => grouped.has(name));
  const tally = groups.map((name) => `${grouped.get(name).length} ${GROUPS[name][1]}`).join(", ");
  const described = [base, head].filter(({ about }) => about);
  const { state, headline, remarks } = answer ?? {
    state: ["skipped", "no verdict"],
    headline: `No verdict is published from ${base.label} to ${head.label}.`,
    remarks: ["`kernreg compare` gives one for any two versions, from the same stored results."],
  };
  show(
    "answer",
    html("h2", {}, `${base.label} → ${head.label} on ${series.machine}`),
    html(
      "p",
      { class: "headline" },
      badge(`state ${state[0]}`, state[1]),
      html("span", {}, headline),
    ),
    remarks.map((sentence) => paragraph(sentence)),
    tally && paragraph(`Cases, each one metric of one shape: ${tally}. Nothing else is compared.`),
    head.unchecked && paragraph(`${head.label}: ${head.unchecked}`),
    remark(described.map(({ label, about }) => `${label}: ${about}`).join(" · ")),
    html("p", { class: "links" }, upstreamLinks(base, head)),
    command(series.commands, base, head),
    settingOf(base, head),
  );
  show(
    "cases",
    groups.map((name) => groupSection(name, grouped.get(name), base, head)),
  );
}

function groupSection(name, rows, base, head) {
  const [tone, words] = GROUPS[name];
  const title = `${counted(rows.length, "case")} ${words}`;
  const headings = ["Case", `${base.label} → ${head.label}`, "Change, and its interval"];
  const isFolded = FOLDED_GROUPS.includes(name);
  // Findings are listed as the answer words them. Cases that did not move go by their workloads.
  const isByFinding = !isFolded && name !== "unjudged";
  const lists = Map.groupBy(rows, (row) => (isByFinding ? row.finding : row.workload));
  const folds = [...lists].map(([key, own]) => {
    const label = isByFinding ? key.what : key;
    const isUnconfirmed = isByFinding && key.tone.includes("unconfirmed");
    const summary = [
      html("span", { class: isByFinding ? `finding ${key.tone}` : null }, label),
      small(` · ${counted(own.length, "case")}`, isUnconfirmed && " · unconfirmed"),
    ];
    const cells = own.map((row) => cellsOf(row, base, head));
    const details = fold(summary, table(`${title}: ${label}`, "cases", headings, cells));
    details.open = rows.length <= 6;
    return details;
  });
  const advice =
    "Stored results neither prove these nor rule them out. The command above runs both versions side by side.";
  return html(
    "section",
    { "data-verdict": tone },
    html("h2", {}, badge(tone, title)),
    tone === "unsure" && remark(advice),
    isFolded ? fold("List them", folds) : folds,
  );
}

function cellsOf(row, base, head) {
  const { workload, metric, shape, page, unit, budget, then, now, figures, remarks } = row;
  const pair = new URLSearchParams({ version: head.key, base: base.key });
  const value = (result, side) =>
    result?.outcome === "ok"
      ? quantity(figures[side] ?? result.value, unit)
      : (result?.outcome ?? "no result");
  const withBudget = (words) =>
    words === "over its budget" ? `${words} of ${quantity(budget, unit)}` : words;
  return [
    [html("a", { href: `${ROOT}${page}&${pair}` }, `${workload}, ${metric}`), small(shape)],
    [html("span", {}, value(then, 0)), " → ", html("span", {}, value(now, 1))],
    [
      figures.length
        ? changeInWords(figures[0], figures[1], unit)
        : small(now.reason ?? then?.reason),
      figures.length > 2 && small(intervalInWords(figures.slice(2), unit)),
      remarks.map((words) => small(withBudget(words))),
    ],
  ];
}

follow(resolve, ["machine", "base", "head"]);
