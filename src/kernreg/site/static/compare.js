// The page that compares any two versions.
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
};
const BAD = ["wrong", "failed", "lost", "worse"];
const GRAVITIES = ["slight", "marked", "severe"];
const PREDICATES = {
  wrong: "gives wrong output",
  failed: "fails",
  lost: "no longer runs",
  better: "runs again",
  unsure: "did not run before",
};
const UNMEASURED = { outcome: "skipped", unmeasured: true };

/** An unsure slowdown is worth a look if a disturbance is all that speaks against it. */
function groupOf({ verdict, then, now, doubts, retired }) {
  if (verdict && retired) return "retired";
  if (verdict === "failed" && now.fault !== "library") return "unknown";
  const notable = now?.position > then.position && doubts?.length;
  return verdict === "unsure" && notable ? "doubtful" : verdict;
}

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
  const [versions, cases] = await Promise.all([series.versions, series.cases].map(load));
  const head = asked.head ? findVersion(versions, asked.head) : versions.at(-1);
  const base = asked.base
    ? findVersion(versions, asked.base)
    : (versions[versions.indexOf(head) - 1] ?? head);
  // A verdict on versions that nobody asked for would mislead.
  const guessed = mistyped && !(asked.base && asked.head);
  const paired = base && head && base !== head && !guessed;
  const snapshots = paired && (await Promise.all([base.snapshot, head.snapshot].map(load)));

  return () => {
    offer("machine", PAGE.series, series);
    offer("base", versions, guessed && !asked.base ? null : base);
    offer("head", versions, guessed && !asked.head ? null : head);
    if (paired) {
      drawPair(
        cases.map((each) => judged(each, snapshots)),
        series,
        base,
        head,
      );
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

function judged(each, snapshots) {
  const [stored, now] = snapshots.map((snapshot) => resultIn(snapshot, each.number));
  const then = stored ?? UNMEASURED;
  if (!now) return { ...each, then, now };
  const change = judge(then, now, each);
  const [before, after] = change?.overBudget ? [then, now] : atOneSpeed(then, now);
  return { ...each, then: before, now: after, ...change };
}

function drawPair(cases, series, base, head) {
  const grouped = Map.groupBy(cases, groupOf);
  const groups = Object.keys(GROUPS).filter((name) => grouped.has(name));
  const tally = groups.map((name) => `${grouped.get(name).length} ${GROUPS[name][1]}`);
  const fresh = cases.filter(({ verdict, now }) => !verdict && now?.outcome === "ok").length;
  const missing = cases.filter(
    ({ then, now, retired }) => !now && !retired && then.outcome !== "skipped",
  ).length;
  if (fresh) tally.push(`${fresh} new in ${head.label}`);
  if (missing) tally.push(`${missing} not measured on ${head.label}`);
  const better = (grouped.get("better") ?? []).filter(({ size }) => size);
  const abouts = [base, head]
    .filter(({ about }) => about)
    .map(({ label, about }) => `${label}: ${about}`);
  show(
    "answer",
    html("h2", {}, badge(...answer(cases, groups, missing, base.label, head.label))),
    better.length && html("p", {}, badge("better", `Better: ${foremost(better)}`)),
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

/** As `Gravity` in verdict/troubles.py. */
function gravity({ size, isCall, overBudget }) {
  if (size == null || overBudget || (isCall && size >= Math.log(1.5))) return 2;
  return Number(size >= Math.log(1.1));
}

/** As `gravest_first` in report/answers.py: a call's time leads other metrics. */
function gravestFirst(cases) {
  const aside = ({ size, isCall }) => size != null && !isCall;
  return cases.toSorted(
    (one, other) =>
      gravity(other) - gravity(one) ||
      aside(one) - aside(other) ||
      (other.size ?? 9) - (one.size ?? 9),
  );
}

/** Such as "up to 4.59× slower (device time)", of cases with one verdict or one workload. */
function extentOf(cases) {
  const [{ verdict, then, now, unit, metric, size, overBudget }, ...others] = gravestFirst(cases);
  if (overBudget) return "over its budget";
  if (size == null) return PREDICATES[verdict];
  return `${others.length ? "up to " : ""}${changeInWords(then.value, now.value, unit)} (${metric})`;
}

function foremost(cases) {
  const [[name, own], ...others] = Map.groupBy(gravestFirst(cases), ({ workload }) => workload);
  const more = others.length ? `, and ${counted(others.length, "more workload")}` : "";
  return `${name} ${extentOf(own)}${more}`;
}

/** Its tone and its words. */
function answer(cases, groups, missing, base, head) {
  const bad = cases.filter((each) => BAD.includes(groupOf(each)));
  const newly = bad.filter(({ standing }) => !standing);
  const unshown = `Nothing is shown to be worse in ${head} than in ${base}`;
  if (newly.length) {
    const tone = `${groups[0]} ${GRAVITIES[Math.max(...newly.map(gravity))]}`;
    return [tone, `${head} is worse than ${base}: ${foremost(newly)}`];
  }
  if (bad.length)
    return [groups[0], `${head} has ${counted(bad.length, "fault")} that ${base} had too`];
  if (!groups.length) return ["skipped", `No case ran on both ${base} and ${head}`];
  if (groups[0] === "retired") return ["skipped", `Only retired cases ran on ${base} and ${head}`];
  if (groups.includes("doubtful")) return ["unsure", `${head} may be worse than ${base}`];
  if (document.querySelector(".doubt")) return ["unsure", `${unshown}, but see the notice above`];
  if (missing || groups.includes("unknown"))
    return ["unsure", `${unshown}, but ${head} is only partly measured`];
  return [
    "same",
    groups.includes("unsure") ? unshown : `Nothing is worse in ${head} than in ${base}`,
  ];
}

function section(name, cases, base, head) {
  const [tone, words] = GROUPS[name];
  const title = `${counted(cases.length, "case")} ${words}`;
  const headings = ["Case", `${base.label} → ${head.label}`, "Change, and its interval"];
  const rows = (own) => own.map((each) => row(each, base, head));
  const folded = ["same", "unsure", "retired"].includes(name);
  const byWorkload = Map.groupBy(gravestFirst(cases), ({ workload }) => workload);
  const listed = [...byWorkload].map(([workload, own]) =>
    html(
      "details",
      { open: cases.length <= 6 ? "" : null, class: GRAVITIES[gravity(own[0])] },
      html(
        "summary",
        {},
        html("b", {}, workload),
        !folded && ` ${extentOf(own)}`,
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
  { workload, metric, shape, page, unit, budget, then, now, reach, doubts, overBudget, standing },
  base,
  head,
) {
  const small = (words) => html("small", {}, words);
  const pair = new URLSearchParams({ version: head.key, base: base.key });
  const [before, after] = [then, now].map(({ outcome, value, unmeasured }) =>
    html("span", {}, outcome === "ok" ? quantity(value, unit) : unmeasured ? "no result" : outcome),
  );
  const valued = then.outcome === "ok" && now.outcome === "ok";
  const ratio = valued && then.value > 0 && now.value / then.value;
  const spread = Math.exp(Math.min(reach, 10));
  return [
    [html("a", { href: `${ROOT}${page}&${pair}` }, `${workload}, ${metric}`), small(shape)],
    [before, " → ", after],
    [
      valued ? changeInWords(then.value, now.value, unit) : small(now.reason ?? then.reason),
      ratio > 0 && small(intervalInWords([ratio / spread, ratio * spread], unit)),
      overBudget && small(`over its budget of ${quantity(budget, unit)}`),
      now.host != null && small("at one speed of the host"),
      standing && small(`It was so in ${base.label} too.`),
      doubts?.length && small(`disturbed by ${doubts.join(" and ")}`),
    ],
  ];
}

follow(resolve, ["machine", "base", "head"]);
