// Everything that the user can do to the store.

import { NEW, own } from "./applicant.js";
import { LOCKED } from "./limits.js";
import { screen } from "./screen.js";
import { store } from "./store.js";
import { withId } from "./table.js";

const LIMITS = ["min", "max", "max_move", "values", "supply"];

/** Whoever is on show stays so, even if the change reorders the list. */
function change(patch, gesture) {
  store.change({ row: screen.applicant?.key ?? store.state.row, ...patch }, gesture);
}

/** An entry that is undefined or an empty object is dropped. */
function withEntries(object, entries) {
  const isEmpty = (value) => value === undefined || (value?.constructor === Object && !Object.keys(value).length);
  return Object.fromEntries(Object.entries({ ...object, ...entries }).filter(([, value]) => !isEmpty(value)));
}

/** `work` takes the place of all that was entered for the applicant on show. */
function replaceWork(work, gesture) {
  change({ work: withEntries(store.state.work, { [screen.applicant.key]: work }) }, gesture);
}

function amend(entries, gesture) {
  replaceWork(withEntries(screen.applicant.work, entries), gesture);
}

/** `entries` are by feature. The picture keeps its axes and its view, so that the move is seen. */
function tryOut(entries, gesture) {
  const { applicant, surface } = screen;
  const drawn = (surface.reply ?? surface.earlier)?.axes;
  const numbers = drawn?.filter(({ levels }) => !levels);
  const frame = drawn && { axes: drawn.map(({ name }) => name), views: Object.fromEntries(numbers.map(({ name, view }) => [name, view])) };
  amend({ values: withEntries(applicant.work.values, entries), frame }, gesture);
}

/** What is typed for a new applicant is their own value. For anyone else it is a what-if. */
export function type({ name, in_rows }, entry, gesture = `type ${name}`) {
  const { row, work } = screen.applicant;
  const isOwn = !row && in_rows;
  const typed = isOwn ? withEntries(work.typed, { [name]: entry }) : work.typed;
  amend({ typed, values: withEntries(work.values, { [name]: isOwn ? undefined : entry }), frame: undefined }, gesture);
}

export function slide(feature, value) {
  const gesture = `slide ${feature.name}`;
  const { row, isUnfinished } = screen.applicant;
  const isFirst = !row && own(store.before(gesture).work[NEW]?.typed, feature.name) === undefined;
  if (isFirst || isUnfinished) type(feature, value, gesture);
  else tryOut({ [feature.name]: value }, gesture);
}

/**
 * Takes a counterfactual. An action such as waiting adds to its own field, and the server works out what that moves.
 * So a column's field holds its final value, less what those actions add.
 */
export function apply({ changes, derived }) {
  const { fields } = screen.applicant;
  const totals = fields.filter(({ feature }) => !feature.in_rows).map(({ feature, value }) => [feature, value + (own(changes, feature.name) ?? 0)]);
  const movers = fields.filter(({ feature }) => feature.in_rows && Object.hasOwn(changes, feature.name)).map(({ feature }) => feature);
  const entries = totals.filter(([{ name }]) => Object.hasOwn(changes, name)).map(([{ name }, total]) => [name, total]);
  for (const name of new Set(movers.flatMap(({ name, moves }) => [name, ...Object.keys(moves).filter((moved) => Object.hasOwn(derived, moved))]))) {
    const final = own(derived, name) ?? changes[name];
    const added = totals.reduce((sum, [{ moves }, total]) => sum + (own(moves, name) ?? 0) * total, 0);
    entries.push([name, added ? Number((final - added).toPrecision(12)) : final]);
  }
  tryOut(Object.fromEntries(entries));
}

export const acceptBlanks = () => amend({ hasBlanks: true });

/** An `entry` that is undefined goes back to the model's own limit. */
export function limit({ name }, option, entry, gesture) {
  const { limits } = screen.applicant.work;
  const entries = withEntries(own(limits, name), { [option]: entry });
  amend({ limits: withEntries(limits, { [name]: entries }), frame: undefined }, gesture);
}

/** A loosening restates all of a feature's limits. Only those that it changes are entered. */
export function allow({ features, max_changes }) {
  const { applicant } = screen;
  const loosened = applicant.fields.flatMap(({ feature, limits: { entries, override } }) => {
    const wanted = own(features, feature.name);
    if (!wanted || wanted.change === "never") return [];
    // Limits that left no room were never sent, so the loosening starts from the model's own.
    const [kept, sent] = override === LOCKED ? [{}, feature] : [withEntries(entries, { change: undefined }), { ...feature, ...override }];
    const changed = LIMITS.filter((option) => option in wanted && JSON.stringify(wanted[option]) !== JSON.stringify(sent[option]));
    return [[feature.name, { ...kept, ...Object.fromEntries(changed.map((option) => [option, wanted[option]])) }]];
  });
  const cap = max_changes === applicant.cap ? applicant.work.cap : Math.min(max_changes, screen.mostChanges);
  amend({ limits: withEntries(applicant.work.limits, Object.fromEntries(loosened)), cap, frame: undefined });
}

export const setCap = (cap) => amend({ cap: cap === screen.usualCap ? undefined : cap, frame: undefined });

export const setAxes = (axes) => amend({ axes, frame: undefined }, "axes");

/** A new applicant keeps what was typed for them. */
export const reset = () => replaceWork(withEntries({}, { typed: screen.applicant.work.typed, hasBlanks: screen.applicant.work.hasBlanks }));

export const choose = (row) => change({ row: row.key }, "choose");

export const invent = () => change({ row: NEW, work: withEntries(store.state.work, { [NEW]: undefined }) });

/** Only the very id that was typed brings up its applicant, and otherwise nobody is on show. */
export function find(text) {
  const [exact] = withId(screen.table.reply, text);
  store.change({ find: text, row: exact?.key ?? (text.trim() ? null : store.before("find").row) }, "find");
}

/** The first in the new list comes up. */
export const arrange = (patch) => store.change({ ...patch, find: "", row: null }, "arrange");

/** The page works from a copy, since a file that is saved again can no longer be read. */
export async function open(file) {
  const bytes = file.size > screen.schema.upload_bytes ? null : await file.arrayBuffer();
  read({ file, name: file.name, size: file.size, bytes, opened: Date.now() }, {});
}

export const close = () => store.change({ source: null, row: null, find: "", filter: "all" });

export function read(source, options) {
  store.change({ source: { ...source, options }, row: null, find: "", filter: "all" });
}
