// One person as the page has them: the row on file, and on top of it what was entered.

import { readLimits } from "./limits.js";
import { farFromCases, readAmount } from "./numbers.js";

export const NEW = "new";

/** A column can have any name, such as one that every object inherits. */
export const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : undefined);

/**
 * `row` is null for a new applicant, whose `work.typed` stands in for the row on file. `work` has `values` and `limits`
 * by feature, and may have a `cap`. In the result, `question` is what the server is told about the person. It is null
 * while a value cannot be read, and while the form of a new applicant `isUnfinished`.
 */
export function applicantOf(schema, row, work, usualCap) {
  const fields = schema.features.map((feature) => fieldOf(feature, row, work));
  const edits = fields.filter(({ value, filed }) => value !== filed);
  const limited = fields.filter(({ limits }) => limits.override);
  const isUnfinished = !row && !work.hasBlanks && fields.some(({ feature }) => feature.in_rows && own(work.typed, feature.name) === undefined);
  return {
    key: row?.key ?? NEW,
    row,
    work,
    fields,
    edits,
    limited,
    isUnfinished,
    cap: work.cap ?? usualCap,
    question: isUnfinished || fields.some(({ error }) => error) ? null : questionOf(schema, row, fields, edits),
    overrides: Object.fromEntries(limited.map(({ feature, limits }) => [feature.name, limits.override])),
    hasBadLimit: fields.some(({ limits }) => Object.keys(limits.faults).length),
  };
}

function questionOf(schema, row, fields, edits) {
  const [cells, actions] = [true, false].map((inRows) => edits.filter(({ feature }) => feature.in_rows === inRows));
  const typed = fields.filter(({ feature }) => feature.in_rows).map(({ feature, filed }) => ({ feature, value: filed }));
  const filed = row?.cells ?? withEdits(schema, {}, typed);
  return {
    row: withEdits(schema, filed, cells),
    filed: cells.length ? filed : undefined,
    actions: Object.fromEntries(actions.map(({ feature, value }) => [feature.name, value])),
  };
}

function fieldOf(feature, row, work) {
  const typed = row ? undefined : own(work.typed, feature.name);
  const first = typed === undefined ? asFiled(feature, !feature.in_rows ? 0 : row && valueIn(feature, row.cells), row) : asEntered(feature, typed);
  const entry = own(work.values, feature.name);
  const read = entry === undefined ? first : asEntered(feature, entry);
  const [filed, value] = [first.value ?? null, feature.in_rows ? read.value : (read.value ?? 0)];
  const entries = own(work.limits, feature.name) ?? {};
  const limits = { entries, ...readLimits(feature, entries) };
  const far = feature.kind === "number" && farFromCases(feature, value);
  return {
    feature,
    filed,
    entry: [entry, typed, filed].find((each) => each !== undefined),
    value,
    error: read.error,
    note: [read.note, far, ...limits.doubts].filter(Boolean).join(" "),
    isDoubtful: Boolean(read.isDoubtful || far),
    limits,
  };
}

const asEntered = (feature, entry) => (feature.kind === "number" && typeof entry === "string" ? readAmount(feature, entry) : { value: entry });

function asFiled({ levels }, value, row) {
  const fits = value === null || (levels ? levels.includes(value) : typeof value === "number");
  if (fits || row?.accepted !== null) return { value };
  return { value, error: `The table has “${value}”, which is not ${levels ? "a known category" : "a number"}.` };
}

function valueIn({ name, members, levels }, cells) {
  if (!members.length) return own(cells, name) ?? null;
  const flags = members.map((member) => own(cells, member));
  if (flags.every((flag) => flag == null)) return null;
  const on = members.filter((_, at) => Number(flags[at]) === 1);
  const areFlags = flags.every((flag) => flag != null && [0, 1].includes(Number(flag)));
  if (!areFlags || on.length > 1) return flags.join(", ");
  return levels[on.length ? members.indexOf(on[0]) : members.length] ?? flags.join(", ");
}

function withEdits(schema, filed, edits) {
  const cells = new Map(Object.entries(filed));
  for (const { feature: { name, members }, value } of edits) {
    if (!members.length) cells.set(name, value);
    for (const member of members) cells.set(member, value === null ? null : Number(member === value));
  }
  // As in the search, a derived cell stays as filed until one of its sources changes. Left out, it is worked out again.
  for (const { name, sources } of schema.derived_features) {
    if (edits.some(({ feature }) => sources.includes(feature.name))) cells.delete(name);
  }
  return Object.fromEntries(cells);
}
