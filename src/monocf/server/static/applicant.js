// One person as the page has them: the row on file, and on top of it what was entered.

import { readLimits } from "./limits.js";
import { farFromCases, readAmount } from "./numbers.js";

export const NEW = "new";

/** A column can have any name, such as one that every object inherits. */
export const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : undefined);

/**
 * `row` is null for an invented applicant, who starts in the middle of each range. `work` has `values` and `limits` by
 * feature, and may have a `cap`. In the result, `cells` is null while a value cannot be read.
 */
export function applicantOf(schema, row, work, usualCap) {
  const fields = schema.features.map((feature) => fieldOf(feature, row, work));
  const edits = fields.filter(({ value, filed }) => value !== filed);
  const limited = fields.filter(({ limits }) => limits.override);
  return {
    key: row?.key ?? NEW,
    row,
    work,
    fields,
    edits,
    limited,
    cap: work.cap ?? usualCap,
    cells: fields.some(({ error }) => error) ? null : cellsOf(schema, row, row ? edits : fields.filter(({ feature }) => feature.in_rows)),
    overrides: Object.fromEntries(limited.map(({ feature, limits }) => [feature.name, limits.override])),
    hasBadLimit: fields.some(({ limits }) => Object.keys(limits.faults).length),
  };
}

function fieldOf(feature, row, work) {
  const filed = !feature.in_rows ? 0 : row ? valueIn(feature, row.cells) : middle(feature);
  const entry = own(work.values, feature.name);
  const read = entry === undefined ? asFiled(feature, filed, row) : asEntered(feature, entry);
  const entries = own(work.limits, feature.name) ?? {};
  const far = feature.kind === "number" && farFromCases(feature, read.value);
  return {
    feature,
    filed,
    entry: entry === undefined ? filed : entry,
    value: read.value,
    error: read.error,
    note: [read.note, far].filter(Boolean).join(" "),
    isDoubtful: Boolean(read.isDoubtful || far),
    limits: { entries, ...readLimits(feature, entries) },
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

function cellsOf(schema, row, edits) {
  const cells = new Map(Object.entries(row?.cells ?? {}));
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

function middle({ levels, values, low, high, step, missing }) {
  const choices = values ?? levels?.filter((level) => !missing.includes(level));
  if (choices) return choices[(choices.length - 1) >> 1] ?? null;
  return low === null ? null : Number((Math.round((low + high) / 2 / step) * step).toPrecision(15));
}
