// Everything that the user can do to the store.

import { NEW, own } from "./applicant.js";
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
function replaceWork(work, gesture, more) {
  change({ work: withEntries(store.state.work, { [screen.applicant.key]: work }), ...more }, gesture);
}

function amend(entries, gesture, more) {
  replaceWork(withEntries(screen.applicant.work, entries), gesture, more);
}

/** `entries` are by feature. With `holdsPicture`, the picture keeps its axes and its view, so that the move is seen. */
function enter(entries, holdsPicture, gesture) {
  const { applicant, surface } = screen;
  const drawn = holdsPicture ? (surface.reply ?? surface.earlier)?.axes : undefined;
  const numbers = drawn?.filter(({ levels }) => !levels);
  const frame = drawn && { axes: drawn.map(({ name }) => name), views: Object.fromEntries(numbers.map(({ name, view }) => [name, view])) };
  amend({ values: withEntries(applicant.work.values, entries), frame }, gesture);
}

export const type = ({ name }, entry) => enter({ [name]: entry }, false, `type ${name}`);

export const slide = ({ name }, value) => enter({ [name]: value }, true, `slide ${name}`);

/** Takes a counterfactual. An action such as waiting is in no row, and leaves only the values that it moves. */
export function apply({ changes, derived }) {
  const isField = ([name]) => screen.schema.features.some((feature) => feature.name === name && feature.in_rows);
  enter(Object.fromEntries(Object.entries({ ...changes, ...derived }).filter(isField)), true);
}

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
    // A feature that could not move is loosened from the model's own limits.
    const [kept, sent] = override === "never" ? [{}, feature] : [entries, { ...feature, ...override }];
    const changed = LIMITS.filter((option) => option in wanted && JSON.stringify(wanted[option]) !== JSON.stringify(sent[option]));
    return [[feature.name, { ...kept, ...Object.fromEntries(changed.map((option) => [option, wanted[option]])) }]];
  });
  const cap = max_changes === applicant.cap ? applicant.work.cap : Math.min(max_changes, screen.mostChanges);
  amend({ limits: withEntries(applicant.work.limits, Object.fromEntries(loosened)), cap, frame: undefined });
}

export function setCap(cap) {
  if (screen.applicant) amend({ cap: undefined }, null, { cap });
  else change({ cap });
}

export const setAxes = (axes) => amend({ axes, frame: undefined }, "axes");

export const reset = () => replaceWork(undefined);

export const choose = (row) => change({ row: row.key }, "choose");

export const invent = () => change({ row: NEW });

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

export function read(source, options) {
  store.change({ source: { ...source, options }, row: null, find: "", filter: "all" });
}
