// The rows of the open table: what each is called, and which of them the list shows.

import { readJson } from "./server.js";
import { typed } from "./words.js";

/** Whether anything was entered for an applicant. The choice of a picture does not count. */
export const isChanged = (work) => Boolean(work?.values || work?.limits || work?.cap);

export const FILTERS = {
  all: ["All", () => true],
  refused: ["Refused", (row) => row.accepted === false],
  found: ["Has advice", (_, outcome) => outcome?.status === "found"],
  impossible: ["Has no advice", (_, outcome) => outcome?.status === "impossible"],
  accepted: ["Accepted", (row) => row.accepted === true],
  unreadable: ["Unreadable", (row) => row.accepted === null],
  changed: ["Changed here", (row, _, work) => isChanged(work[row.key])],
};
const STATUS_ORDER = ["found", "impossible", "not_found", "timeout", "error", "unreadable", "already"];
// Each gives the numbers to sort by. Rows without a cost follow those with one.
export const SORTS = {
  file: ["In file order", () => [0, 0]],
  status: ["By status", ({ status }) => [STATUS_ORDER.indexOf(status), 0]],
  cheapest: ["Lowest cost first", ({ status, cost }) => [STATUS_ORDER.indexOf(status), cost ?? 0]],
  dearest: ["Highest cost first", ({ status, cost }) => [STATUS_ORDER.indexOf(status), -(cost ?? 0)]],
};

/** A row's key is its content, so that what was entered for it follows it when rows move, and never passes to another. */
export async function readTable(content) {
  const { rows, warnings, id_column } = await readJson(content);
  const twins = new Map();
  const named = rows.map((row, at) => {
    const id = (id_column !== null && row.id) || null;
    const content = JSON.stringify([id, row.cells]);
    twins.set(content, (twins.get(content) ?? 0) + 1);
    const [key, name] = [`${content} ${twins.get(content)}`, id === null ? `Row ${typed(at + 1)}` : `Id ${id}`];
    return { ...row, at, id, key, name, sought: fold(id ?? String(at + 1)) };
  });
  return { rows: named, byKey: new Map(named.map((row) => [row.key, row])), warnings, hasIds: id_column !== null };
}

/** The status and the lowest cost of each row, from a file of results with one answer a row. */
export async function readOutcomes(content) {
  return (await content.text()).split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

const fold = (text) => text.normalize("NFKC").trim().toLowerCase();

/** "Id 1,227" as the page or a spreadsheet shows it, and as the table has it. */
const bare = (text) => fold(text).replace(/^(id|row) +/, "").replace(/^\d{1,3}(,\d{3})+$/, (digits) => digits.replaceAll(",", ""));

/** Rows with exactly this id. One that differs in case, or in how it is shown, counts only where there is no other. */
export function withId({ rows }, text) {
  const alike = [fold(text), bare(text)].map((sought) => rows.filter((row) => row.sought === sought)).find((found) => found.length) ?? [];
  return alike.some(({ id }) => id === text.trim()) ? alike.filter(({ id }) => id === text.trim()) : alike;
}

/** A search covers the whole table, and puts exact matches first. */
export function matching(table, text) {
  const [exact, sought] = [new Set(withId(table, text)), fold(text)];
  return [...exact, ...table.rows.filter((row) => !exact.has(row) && row.sought.includes(sought))];
}

export const needsOutcomes = (filter, sort) => sort !== "file" || filter === "found" || filter === "impossible";

export function arranged({ rows }, outcomes, filter, sort, work) {
  const kept = rows.filter((row) => FILTERS[filter][1](row, outcomes?.[row.at], work));
  if (!outcomes) return kept;
  const places = outcomes.map(SORTS[sort][1]);
  return kept.sort((a, b) => places[a.at][0] - places[b.at][0] || places[a.at][1] - places[b.at][1]);
}

/** The address of a table's rows, or of a `part` such as its results. A file opened here travels with every request. */
export function aboutTable(source, part, options) {
  const query = new URLSearchParams({ ...source?.options, ...options });
  return { path: `v1/${source ? "table" : "rows"}${part ? `/${part}` : ""}?${query}`, source };
}
