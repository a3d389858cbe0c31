// The verdict on one case between two versions. It is the twin of `Judge` in verdict/compare.py,
// with all that needs the history worked out beforehand. A test holds the two together.
"use strict";

/** Null if there is nothing to say, as for a case that both versions skip. */
function judge(then, now, budget) {
  if (now.outcome === "skipped") return then.outcome === "ok" ? { verdict: "lost" } : null;
  if (now.outcome !== "ok") {
    const standing = then.outcome === now.outcome && then.fault === now.fault;
    return { verdict: now.outcome, standing };
  }
  const change =
    then.outcome === "ok" ? weigh(then, now) : { verdict: then.untried ? "unsure" : "better" };
  if (budget != null && now.value >= budget) {
    return { ...change, verdict: "worse", overBudget: true, standing: then.value >= budget };
  }
  return then.outcome === "skipped" ? null : change;
}

function weigh(then, now) {
  const size = Math.abs(now.position - then.position);
  const error = Math.hypot(then.error, now.error);
  const [reach, alone] = [now.sure * error, now.suspect * error];
  const [faster, slower] = now.position > then.position ? [then, now] : [now, then];
  const doubts = slower.doubts.filter((cause) => !faster.doubts.includes(cause));

  if (size >= Math.max(faster.smallest + faster.fluke, reach)) {
    return {
      size,
      reach,
      doubts,
      verdict: doubts.length ? "unsure" : slower === now ? "worse" : "better",
    };
  }
  const suspect = size >= Math.max(faster.smallest, alone);
  return { size, reach, verdict: !suspect && size + alone <= then.margin ? "same" : "unsure" };
}
