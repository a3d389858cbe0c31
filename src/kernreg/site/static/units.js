// Numbers, as report/units.py writes them.
"use strict";

const SCALES = {
  seconds: [
    ["s", 1],
    ["ms", 1e-3],
    ["µs", 1e-6],
    ["ns", 1e-9],
  ],
  bytes: [
    ["GiB", 2 ** 30],
    ["MiB", 2 ** 20],
    ["KiB", 2 ** 10],
    ["B", 1],
  ],
};

const threeDigits = (value) =>
  Math.abs(value) >= 99.95 && Math.abs(value) < 1e9 ? value.toFixed(0) : value.toPrecision(3);

const TIMES = /^(seconds|[nuµm]?s|sec|min)(\/|$)/;
const UNSHOWN = ["", "unit", "relative error"];
// A chart's title names this unit, so its numbers go without.
const TOKEN_RATE = Symbol("tokens/s");

function quantity(value, unit) {
  if (!value) return "0";
  if (unit === TOKEN_RATE)
    return value.toLocaleString("en", { maximumFractionDigits: value >= 1000 ? 0 : 1 });
  if (UNSHOWN.includes(unit)) return threeDigits(value);
  if (!Object.hasOwn(SCALES, unit)) return `${threeDigits(value)} ${unit}`;
  const fits = ([, scale]) => Math.abs(value) >= 0.9995 * scale;
  const [name, scale] = SCALES[unit].find(fits) ?? SCALES[unit].at(-1);
  return `${threeDigits(value / scale)} ${name}`;
}

/** Returns the ratio or its inverse, whichever is above 1. */
const apart = (ratio) => Math.max(ratio, 1 / ratio);

/** Returns how far apart two values are, as "7.0%" or "4.59×", or "" if they have no ratio. */
function amount(before, after, isSmall = apart(after / before) < 1.1) {
  if (!(before > 0 && after > 0)) return "";
  const ratio = apart(after / before);
  return isSmall ? `${(100 * (ratio - 1)).toFixed(1)}%` : `${threeDigits(ratio)}×`;
}

/** Returns, for example, "−5.3%" for a ratio of 0.947. */
function signedPercent(ratio) {
  const percent = Math.abs(100 * (ratio - 1));
  const digits = percent.toFixed(percent < 10 ? 1 : 0);
  if (digits === "0.0") return "0.0%";
  return `${ratio < 1 ? "−" : "+"}${digits}%`;
}

const direction = (rose, unit) =>
  (TIMES.test(unit) ? ["faster", "slower"] : ["lower", "higher"])[+rose];

function changeInWords(before, after, unit) {
  if (before === after) return "no change";
  return `${amount(before, after)} ${direction(after > before, unit)}`.trim();
}

/** Puts an interval of ratios into words, such as "3.83× to 4.47× slower". */
function intervalInWords([low, high], unit) {
  const [one, other] = [low, high].map((end) => amount(1, end, apart(Math.sqrt(low * high)) < 1.1));
  const [down, up] = [false, true].map((rose) => direction(rose, unit));
  if (low > 1) return `${one} to ${other} ${up}`;
  return high < 1 ? `${other} to ${one} ${down}` : `${one} ${down} to ${other} ${up}`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
