// The page that compares any two versions.
"use strict";

// The gravest first, each with what follows "3 cases".
const VERDICTS = {
  wrong: "with wrong output",
  failed: "failed",
  lost: "that no longer run",
  worse: "worse",
  better: "better",
  unsure: "too noisy to call",
  same: "the same",
};
const BAD = ["wrong", "failed", "lost", "worse"];

/** The first series that has the versions which the address names. */
async function seriesWith(names) {
  for (const series of PAGE.series) {
    const versions = await load(series.versions);
    if (names.every((name) => !name || findVersion(versions, name))) return series;
  }
  return PAGE.series[0];
}

async function resolve(asked, lacks) {
  const series = lacks("machine", PAGE.series.find(({ key }) => key === asked.machine))
    ?? await seriesWith([asked.base, asked.head]);
  const [versions, cases] = await Promise.all([series.versions, series.cases].map(load));
  const head = lacks("head", findVersion(versions, asked.head)) ?? versions.at(-1);
  const base = lacks("base", findVersion(versions, asked.base)) ?? versions[versions.indexOf(head) - 1] ?? head;
  const snapshots = await Promise.all([base.snapshot, head.snapshot].map(load));

  const pairs = cases.map((each) => {
    const [then, now] = snapshots.map((snapshot) => resultIn(snapshot, each.number));
    return { ...each, then, now, ...(then && now && judge(then, now, each.budget)) };
  });
  return () => {
    offer("machine", PAGE.series, series);
    offer("base", versions, base);
    offer("head", versions, head);
    const groups = Map.groupBy(pairs, ({ verdict }) => verdict);
    const present = Object.keys(VERDICTS).filter((verdict) => groups.has(verdict));
    show("answer", answer(pairs, groups, present, base, head), command(series.commands, base, head));
    show("cases", present.map((verdict) => section(verdict, groups.get(verdict), base, head)));
    return { machine: series.key, base: base.key, head: head.key };
  };
}

function answer(pairs, groups, present, base, head) {
  const bad = pairs.filter(({ verdict }) => BAD.includes(verdict)).length;
  const [tone, words] = bad ? [present[0], `${head.label} is worse than ${base.label} in ${counted(bad, "case")}`]
    : present.length ? ["same", `Nothing is worse in ${head.label} than in ${base.label}`]
    : ["skipped", `No case ran on both ${base.label} and ${head.label}`];
  const tally = present.map((verdict) => `${groups.get(verdict).length} ${VERDICTS[verdict]}`);
  const lone = pairs.filter(({ verdict, then, now }) => !verdict && [then, now].some((each) => each && each.outcome !== "skipped"));
  if (lone.length) tally.push(`${lone.length} measured on one version only`);
  return [
    html("h2", {}, badge(tone, words)),
    tally.length && html("p", {}, `Cases, each one metric of one shape: ${tally.join(", ")}.`),
    html("p", { class: "remark" }, [base, head].filter(({ about }) => about).map(({ label, about }) => `${label}: ${about}`).join(" · ")),
    html("p", { class: "links" }, upstreamLinks(base, head)),
  ];
}

function section(verdict, cases, base, head) {
  const sorted = cases.toSorted((one, other) => (other.size ?? 0) - (one.size ?? 0));
  const title = `${counted(cases.length, "case")} ${VERDICTS[verdict]}`;
  const headings = ["Case", `${base.label} → ${head.label}`, "Change, and its interval"];
  const listed = table(title, "cases", headings, sorted.map((each) => row(each, base, head)));
  const folded = verdict === "same" || verdict === "unsure";
  return html("section", { "data-verdict": verdict },
    html("h2", {}, badge(verdict, title)),
    verdict === "unsure" && html("p", { class: "remark" }, "Stored results neither prove these nor rule them out. The command above runs both versions side by side."),
    folded ? html("details", {}, html("summary", {}, "List them"), listed) : listed);
}

function row({ workload, metric, shape, page, unit, budget, then, now, reach, doubts, overBudget }, base, head) {
  const small = (words) => html("small", {}, words);
  const pair = new URLSearchParams({ version: head.key, base: base.key });
  const values = [then, now].map(({ outcome, value }) => (outcome === "ok" ? quantity(value, unit) : outcome));
  const valued = then.outcome === "ok" && now.outcome === "ok";
  const ratio = valued && then.value > 0 && now.value / then.value;
  const spread = Math.exp(Math.min(reach, 10));
  return [
    [html("a", { href: `${ROOT}${page}&${pair}` }, `${workload}, ${metric}`), small(shape)],
    values.join(" → "),
    [
      valued ? changeInWords(then.value, now.value, unit) : small(now.reason ?? then.reason),
      ratio > 0 && small(intervalInWords([ratio / spread, ratio * spread], unit)),
      overBudget && small(`over its budget of ${quantity(budget, unit)}`),
      doubts?.length && small(`disturbed by ${doubts.join(" and ")}`),
    ],
  ];
}

follow(resolve);
