// Where to go from a pair of versions. `base` may be missing.
"use strict";

function upstreamLinks(base, head) {
  const address = (template, names) =>
    template.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(names[field]?.key));
  const link = (template, names, words) =>
    template && html("a", { href: address(template, names), rel: "noreferrer" }, words);
  return [
    link(PAGE.links.revision, { version: head }, `${head.label} upstream ↗`),
    base && link(PAGE.links.diff, { before: base, after: head }, `Diff from ${base.label} ↗`),
  ];
}

function command({ pair, alone }, base, head) {
  const quoted = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
  const words = (base ? pair : alone).map((word) =>
    quoted(word.replace(/\{(base|head)\}/, (_, name) => ({ base, head })[name].label)),
  );
  return [
    html("p", { class: "remark" }, "To measure it yourself:"),
    html("pre", {}, words.join(" ")),
  ];
}

/** With what, how and when each was measured. */
function settingOf(...versions) {
  const known = Map.groupBy(
    versions.filter((each) => each?.setting),
    ({ setting }) => setting,
  );
  return [...known].map(([setting, own]) =>
    html("p", { class: "remark" }, known.size > 1 && `${own[0].label}: `, setting),
  );
}
