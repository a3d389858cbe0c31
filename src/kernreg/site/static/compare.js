// The page that compares two versions. It shows the verdicts of site/comparisons.py, and has none of its own.
"use strict";

// The groups of cases, the gravest first, each with its tone and what follows "3 cases".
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
const SEVERITIES = ["slight", "marked", "severe"];
const PREDICATES = {
  wrong: "gives wrong output",
  failed: "fails",
  lost: "no longer runs",
  worse: "is over its budget",
  better: "runs again",
};

/** The first of these series that has the versions which the address names. */
async function seriesWith(names, among) {
  for (const series of among) {
    const versions = await load(series.versions);
    if (names.every((name) => !name || findVersion(versions, name))) return series;
  }
  return among[0];
}

async function resolve(asked, lacks, mistyped) {
  const named = findSeries(asked.machine);
  const among = lacks("machine", named.length) ? named : PAGE.series;
  const series = await seriesWith([asked.base, asked.head], among);
  const files = [series.versions, series.cases, series.pairs];
  const [versions, cases, pairs] = await Promise.all(files.map(load));
  const head = asked.head ? findVersion(versions, asked.head) : versions.at(-1);
  const base = asked.base
    ? findVersion(versions, asked.base)
    : (versions[versions.indexOf(head) - 1] ?? head);
  // A verdict on versions that nobody asked for would mislead.
  const guessed = mistyped && !(asked.base && asked.head);
  const paired = base && head && base !== head && !guessed;
  const snapshots = paired && (await Promise.all([base.snapshot, head.snapshot].map(load)));

  const published = paired && pairs[`${versions.indexOf(base)}-${versions.indexOf(head)}`];
  const verdicts = published && (await load(published));
  return () => {
    offer("machine", PAGE.series, series);
    offer("base", versions, guessed && !asked.base ? null : base);
    offer("head", versions, guessed && !asked.head ? null : head);
    if (paired) {
      const results = cases.map((each) => withResults(each, snapshots));
      drawPair(results, verdicts, series, base, head);
    } else {
      const missing = [
        [asked.base, base],
        [asked.head, head],
      ].find(([name, found]) => name && !found);
      const words = missing
        ? `“${missing[0]}” is not measured on ${series.label}`
        : versions.length > 1
          ? "Choose two different versions"
          : `Only ${head.label} is measured on ${series.label}`;
      show("answer", html("h2", {}, badge("skipped", words)));
      show("cases");
    }
    if (guessed) return { machine: series.key, base: asked.base, head: asked.head };
    return { machine: series.key, base: base?.key ?? asked.base, head: head?.key ?? asked.head };
  };
}

function withResults(about, snapshots) {
  const [then, now] = snapshots.map((snapshot) => resultIn(snapshot, about.number));
  return { ...about, then, now };
}

/** The rows of the page, the gravest first. A pair with no published verdicts gets its figures. */
function rowsOf(cases, verdicts) {
  if (!verdicts) {
    const unjudged = ({ then, now, ...about }) => {
      const figures = then.outcome === "ok" && now.outcome === "ok" ? [then.value, now.value] : [];
      return { ...about, then, now, group: "unjudged", severity: 0, figures, remarks: [] };
    };
    return cases.filter(({ then, now }) => then && now).map(unjudged);
  }
  const byNumber = new Map(cases.map((about) => [about.number, about]));
  return verdicts.rows.map(([number, group, severity, figures, ...remarks]) => ({
    ...byNumber.get(number),
    ...{ group, severity, figures, remarks },
  }));
}

function drawPair(cases, verdicts, series, base, head) {
  const grouped = Map.groupBy(rowsOf(cases, verdicts), ({ group }) => group);
  const groups = Object.keys(GROUPS).filter((name) => grouped.has(name));
  const tally = groups.map((name) => `${grouped.get(name).length} ${GROUPS[name][1]}`);
  const ran = (result) => result && result.outcome !== "skipped";
  const count = (test) => cases.filter((about) => !about.retired && test(about)).length;
  const gaps = [
    [count(({ then, now }) => ran(then) && !now), `not measured on ${head.label}`],
    [count(({ then, now }) => ran(now) && !then), `not measured on ${base.label}`],
  ].filter(([cases]) => cases);
  const fresh = count(({ then, now }) => then?.outcome === "skipped" && now?.outcome === "ok");
  if (fresh) tally.push(`${fresh} new in ${head.label}`);
  tally.push(...gaps.map((gap) => gap.join(" ")));

  const [tone, first, ...more] = answer(verdicts, gaps.length, base.label, head.label);
  const abouts = [base, head]
    .filter(({ about }) => about)
    .map(({ label, about }) => `${label}: ${about}`);
  show(
    "answer",
    html("h2", {}, badge(tone, first)),
    more.map((sentence) => html("p", {}, sentence)),
    tally.length &&
      html(
        "p",
        {},
        `Cases, each one metric of one shape: ${tally.join(", ")}. Nothing else is measured.`,
      ),
    head.unchecked && html("p", {}, `${head.label}: ${head.unchecked}`),
    html("p", { class: "remark" }, abouts.join(" · ")),
    html("p", { class: "links" }, upstreamLinks(base, head)),
    command(series.commands, base, head),
    settingOf(base, head),
  );
  show(
    "cases",
    groups.map((name) => section(name, grouped.get(name), base, head)),
  );
}

/** Its tone and its sentences. What is partly unknown is never shown as fine. */
function answer(verdicts, hasGaps, base, head) {
  if (!verdicts) {
    const remedy =
      "`kernreg compare` gives one for any two versions, from the same stored results.";
    return ["skipped", `No verdict is published from ${base} to ${head}`, remedy];
  }
  if (!verdicts.answer.length)
    return ["skipped", `No present case ran on both ${base} and ${head}`];
  const [first, ...more] = verdicts.answer;
  const headline = first.replace(/\.$/, "");
  const but = document.querySelector(".doubt")
    ? "see the notice above"
    : hasGaps && "some cases are measured on one version only";
  if (verdicts.tone === "same" && but) return ["unsure", `${headline}, but ${but}`, ...more];
  return [verdicts.tone, headline, ...more];
}

/** Such as "up to 4.59× slower (device time)", of one workload's rows. */
function extentOf([{ group, figures, unit, metric }, ...others]) {
  if (!figures.length) return PREDICATES[group] ?? "";
  return `${others.length ? "up to " : ""}${changeInWords(figures[0], figures[1], unit)} (${metric})`;
}

function section(name, cases, base, head) {
  const [tone, words] = GROUPS[name];
  const title = `${counted(cases.length, "case")} ${words}`;
  const headings = ["Case", `${base.label} → ${head.label}`, "Change, and its interval"];
  const rows = (own) => own.map((each) => row(each, base, head));
  const folded = ["same", "unsure", "retired"].includes(name);
  const listed = [...Map.groupBy(cases, ({ workload }) => workload)].map(([workload, own]) =>
    html(
      "details",
      { open: cases.length <= 6 ? "" : null, class: SEVERITIES[own[0].severity] },
      html(
        "summary",
        {},
        html("b", {}, workload),
        !folded && name !== "unjudged" && ` ${extentOf(own)}`,
        html("small", {}, ` · ${counted(own.length, "case")}`),
      ),
      table(`${title}: ${workload}`, "cases", headings, rows(own)),
    ),
  );
  return html(
    "section",
    { "data-verdict": tone },
    html("h2", {}, badge(tone, title)),
    tone === "unsure" &&
      html(
        "p",
        { class: "remark" },
        "Stored results neither prove these nor rule them out. The command above runs both versions side by side.",
      ),
    folded ? html("details", {}, html("summary", {}, "List them"), listed) : listed,
  );
}

function row(
  { workload, metric, shape, page, unit, budget, then, now, figures, remarks },
  base,
  head,
) {
  const small = (words) => html("small", {}, words);
  const pair = new URLSearchParams({ version: head.key, base: base.key });
  const [before, after] = [then, now].map((result, side) =>
    html(
      "span",
      {},
      result?.outcome === "ok"
        ? quantity(figures[side] ?? result.value, unit)
        : (result?.outcome ?? "no result"),
    ),
  );
  return [
    [html("a", { href: `${ROOT}${page}&${pair}` }, `${workload}, ${metric}`), small(shape)],
    [before, " → ", after],
    [
      figures.length
        ? changeInWords(figures[0], figures[1], unit)
        : small(now.reason ?? then?.reason),
      figures.length > 2 && small(intervalInWords(figures.slice(2), unit)),
      remarks.map((words) =>
        small(words.replace(/^over its budget$/, `$& of ${quantity(budget ?? 0, unit)}`)),
      ),
    ],
  ];
}

follow(resolve, ["machine", "base", "head"]);
