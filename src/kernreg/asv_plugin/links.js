// asv's scripts call these, as pages.py has patched them, to link to versions by their names.
"use strict";

/** Returns the number of the revision with this name, or else of the first whose hash starts so. */
function revisionNamed(wanted) {
  const revisions = Object.entries($.asv.main_json.revision_to_hash);
  const exact = revisions.find(([, name]) => name === wanted);
  return (exact ?? revisions.find(([, name]) => name.startsWith(wanted)))?.[0] ?? null;
}

/** Splits `A-B` as a regular expression would. Either name may hold dots and dashes itself. */
function splitRange(range) {
  return [...range.matchAll(/-/g)]
    .map(({ index }) => [range, range.slice(0, index), range.slice(index + 1)])
    .find(([, first, last]) => revisionNamed(first) && revisionNamed(last));
}

/** Returns the address that compares two versions in the series with these parameters of asv's. */
function comparisonAddress(params, base, head) {
  const { show_commit_url: start, series } = $.asv.main_json;
  const has = (own) => Object.entries(params).every(([name, value]) => own[name] === value);
  const machine = series.find(([own]) => has(own))?.[1];
  // Stock `asv publish` has no comparisons, and links to a list of the releases.
  const choices = machine ? `&${new URLSearchParams({ machine, ...(base && { base }) })}` : "";
  return start + encodeURIComponent(head) + choices;
}

/** Returns the address that compares a point of a graph with the one before it on its line. */
function pointAddress({ series, dataIndex, datapoint }, nameAt) {
  const earlier = series.data.slice(0, dataIndex).findLast(([, value]) => value !== null);
  return comparisonAddress(series.params, earlier && nameAt(earlier[0]), nameAt(datapoint[0]));
}
