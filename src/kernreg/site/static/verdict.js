// The verdict on one case between two versions. It is the twin of `Judge` in verdict/compare.py,
// with all that needs the history worked out beforehand. A test holds the two together.
"use strict";

// Equal machine code settles a doubt about a change of up to these seconds, or up to the margin.
const SLIGHT = 0.3e-6;
// As in verdict/confounders.py.
const OF_A_CARD = 0.1;

/** Null if there is nothing to say, as for a case that both versions skip. */
function judge(then, now, { budget, higherIsBetter }) {
  if (now.outcome === "skipped") return then.outcome === "ok" ? { verdict: "lost" } : null;
  if (now.outcome !== "ok") {
    const standing = then.outcome === now.outcome && then.fault === now.fault;
    return { verdict: now.outcome, standing };
  }
  const unproven = then.outcome === "wrong" && !then.unchecked && now.unchecked;
  const change =
    then.outcome === "ok"
      ? weigh(...atOneSpeed(then, now))
      : { verdict: then.untried || unproven ? "unsure" : "better" };
  const breaks = ({ value }) => (higherIsBetter ? value <= budget : value >= budget);
  if (budget != null && breaks(now)) {
    return { ...change, verdict: "worse", overBudget: true, standing: then.outcome === "ok" && breaks(then) };
  }
  return then.outcome === "skipped" ? null : change;
}

/** Of the host, if both have a control from one model of CPU. */
function atOneSpeed(...sides) {
  const [one, other] = sides.map(({ controlled }) => controlled);
  if (!one || one.host !== other?.host) return sides;
  return sides.map((side) => ({ ...side, ...side.controlled }));
}

/** What else can account for a change of this size. */
function confounders(then, now, size) {
  if (then.card && now.card && then.card !== now.card && size < OF_A_CARD) {
    return ["a change of card"];
  }
  const restless = size < then.leeway || size < now.leeway;
  return restless && then.counts === now.counts ? ["a restless host"] : [];
}

function weigh(then, now) {
  const size = Math.abs(now.position - then.position);
  const error = Math.hypot(then.error, now.error);
  const [reach, alone] = [now.sure * error, now.suspect * error];
  const [faster, slower] = now.position > then.position ? [then, now] : [now, then];
  const doubts = slower.doubts.filter((cause) => !faster.doubts.includes(cause));
  doubts.push(...confounders(then, now, size));

  if (size >= Math.max(faster.smallest + faster.runBias, reach)) {
    return {
      size,
      reach,
      doubts,
      verdict: doubts.length ? "unsure" : slower === now ? "worse" : "better",
    };
  }
  const suspect = size >= Math.max(faster.smallest, alone);
  const slight = size <= then.margin || Math.abs(now.value - then.value) <= SLIGHT;
  const settled = slight && then.code && then.code === now.code;
  const same = settled || (!suspect && size + alone <= then.margin);
  return { size, reach, verdict: same ? "same" : "unsure" };
}
