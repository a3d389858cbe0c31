// Where to go from a pair of versions. `base` is missing for the first version.
"use strict";

function upstreamLinks(base, head) {
  const link = (template, versions, words) => {
    const href = template?.replace(/\{(\w+)\}/g, (_, name) =>
      encodeURIComponent(versions[name]?.key),
    );
    return href && html("a", { href, rel: "noreferrer" }, words);
  };
  return [
    link(PAGE.links.revision, { version: head }, `${head.label} upstream ↗`),
    base && link(PAGE.links.diff, { before: base, after: head }, `Diff from ${base.label} ↗`),
  ];
}

function shellQuoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

function command(commands, base, head) {
  const filled = (word) =>
    word.replace(/\{(base|head)\}/, (_, name) => ({ base, head })[name].label);
  const words = (base ? commands.pair : commands.alone).map(filled).map(shellQuoted);
  return [remark("To measure it yourself:"), html("pre", {}, words.join(" "))];
}

/** Says on which stack, how and when the versions were measured. */
function settingOf(...versions) {
  const known = versions.filter((version) => version?.setting);
  const settings = Map.groupBy(known, ({ setting }) => setting);
  return [...settings].map(([setting, [first]]) =>
    remark(settings.size > 1 && `${first.label}: `, setting),
  );
}
