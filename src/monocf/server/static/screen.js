// Works out all that is drawn, downloaded or printed, from the store and the replies to the questions that it raises.

import { applicantOf, NEW } from "./applicant.js";
import { memo } from "./memo.js";
import { Query } from "./query.js";
import { Refusal, server } from "./server.js";
import { store } from "./store.js";
import { aboutTable, arranged, matching, needsOutcomes, readOutcomes, readTable } from "./table.js";

export const ANSWERS = 4;
const USUAL_CAP = 3;
const MOST_CHANGES = 20;
const NOTHING = {};

export const updates = new EventTarget();
export let screen = {};

export function update() {
  screen = screenOf(store.state);
  if (store.state.row === null && screen.applicant?.row) {
    store.settleOn(screen.applicant.key);
    screen.state = store.state;
  }
  updates.dispatchEvent(new Event("change"));
}

const queries = {
  schema: new Query(update),
  table: new Query(update, readTable),
  outcomes: new Query(update, readOutcomes),
  decision: new Query(update),
  advice: new Query(update),
  surface: new Query(update),
};
const [applicantFor, matches, arrangement] = [applicantOf, matching, arranged].map(memo);

function screenOf(state) {
  const { reply: schema, error } = queries.schema.ask({ path: "v1/schema" });
  if (!schema) return { state, error };
  const mostChanges = Math.min(schema.features.filter(({ change }) => change !== "never").length, MOST_CHANGES);
  const usualCap = Math.min(USUAL_CAP, mostChanges);
  const tables = tableOf(schema, state, usualCap);
  const row = rowOf(state, tables);
  const applicant = row === undefined ? null : applicantFor(schema, row, state.work[row?.key ?? NEW] ?? NOTHING, usualCap);
  return { state, schema, mostChanges, usualCap, ...tables, applicant, ...resultsOf(schema, applicant) };
}

/** `listed` is null until it is known. */
function tableOf(schema, { source, find, filter, sort, work }, cap) {
  const isTooLarge = source?.size > schema.upload_bytes;
  const table = isTooLarge ? tooLarge(schema) : queries.table.ask(aboutTable(source));
  if (!table.reply) return { table, outcomes: NOTHING, listed: table.error ? [] : null };
  const results = { format: "jsonl", k: 1, max_changes: cap };
  const outcomes = cap && table.reply.rows.length ? queries.outcomes.ask(aboutTable(source, "results", results)) : NOTHING;
  if (find.trim()) return { table, outcomes, listed: matches(table.reply, find) };
  if (outcomes.pending && needsOutcomes(filter, sort)) return { table, outcomes, listed: null };
  return { table, outcomes, listed: arrangement(table.reply, outcomes.reply, filter, sort, filter === "changed" ? work : NOTHING) };
}

const tooLarge = ({ upload_bytes }) => ({ error: new Refusal([{ loc: [], msg: `It is larger than ${upload_bytes / 1e6} MB. Split it.` }]) });

/** Null stands for an invented applicant, and undefined for nobody. */
function rowOf({ source, row, find }, { table: { reply }, listed }) {
  if (row === NEW || (!source && reply?.rows.length === 0)) return null;
  // An id that merely resembles the one sought is another person's.
  const candidates = find.trim() ? [] : (listed ?? []);
  return reply?.byKey.get(row) ?? candidates.find(({ accepted }) => accepted === false) ?? candidates[0];
}

/** The decision is a question of its own, so that neither a slow search nor a bad limit holds it up. */
function resultsOf(schema, applicant) {
  const none = { decision: NOTHING, advice: NOTHING, surface: NOTHING, axes: [] };
  if (!applicant?.question) return none;
  const { key, question, overrides: features, cap } = applicant;
  const decision = queries.decision.ask({ path: "v1/review", body: { ...question, advice: false } }, key);
  if (decision.error || applicant.hasBadLimit) return { ...none, decision };
  const body = { ...question, features, k: ANSWERS, max_changes: cap || null, reasons: false };
  const advice = queries.advice.ask({ path: "v1/review", body }, [key, features, cap]);
  if (advice.error) return { ...none, decision, advice };
  return { decision, advice, ...pictureOf(applicant, decision, advice) };
}

/** Whether the server failed on any question that is still wanted. */
export const hasFailed = (current) => Object.values(current).some((part) => (part?.error ?? part)?.isFailure);

export const hasPlace = ({ feature, value }) => value !== null && !feature.missing.includes(value);

function pictureOf({ key, work, fields, edits, question, overrides: features, cap }, decision, advice) {
  const named = (names) => fields.filter(({ feature }) => names?.includes(feature.name)).length === 2 && names;
  const isKnown = decision.reply && advice.reply;
  const names = named(work.frame?.axes) || named(work.axes) || (isKnown && tellingPair(fields, edits, decision.reply, advice.reply));
  const axes = (names || []).map((name) => fields.find(({ feature }) => feature.name === name));
  if (names && (axes.length < 2 || !axes.every(hasPlace))) return { surface: NOTHING, axes };
  const body = { ...question, features, max_changes: cap || null, axes: names, views: work.frame?.views ?? {}, fit: true };
  return { surface: queries.surface.ask(names ? { path: "v1/surface", body } : null, [key, features, cap]), axes };
}

/** The names of two features that can show an answer, or else of two that matter. */
function tellingPair(fields, edits, { reasons }, { explanation }) {
  const sets = (explanation?.counterfactuals ?? []).map(({ changes }) => Object.keys(changes));
  const names = (some) => some.map(({ feature }) => feature.name);
  const placed = new Map(fields.filter(hasPlace).map(({ feature }) => [feature.name, feature]));
  const wanted = [
    ...(sets.find((set) => set.length === 2 && set.every((name) => placed.has(name))) ?? []),
    ...sets.sort((a, b) => a.length - b.length).flat(),
    ...names(edits),
    ...reasons.flatMap((reason) => reason.features),
    ...names(fields.filter(({ feature }) => feature.change !== "never")),
    ...names(fields),
  ];
  const pair = [...new Set(wanted)].filter((name) => placed.has(name)).slice(0, 2);
  // Names of categories have more room on the upright axis. Otherwise the order is the form's, whatever the advice.
  const order = [...placed.keys()];
  return pair.sort((a, b) => !!placed.get(a).levels - !!placed.get(b).levels || order.indexOf(a) - order.indexOf(b));
}

store.addEventListener("change", update);
server.addEventListener("change", update);
