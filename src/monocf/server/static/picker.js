// The table: open one, find an applicant in it, and download its results.

import { arrange, choose, close, find, invent, open, read } from "./actions.js";
import { byId, hold, html, put, say } from "./dom.js";
import { drawList, step } from "./list.js";
import { memo } from "./memo.js";
import { download } from "./output.js";
import { screen } from "./screen.js";
import { store } from "./store.js";
import { FILTERS, SORTS, withId } from "./table.js";
import { aboutFile, aboutValues, counted, typed } from "./words.js";

const reading = byId("reading");

export function drawPicker(current) {
  const { schema, state, table, listed } = current;
  const { source } = state;
  const rows = table.reply?.rows ?? [];
  byId("picker").ariaBusy = Boolean(table.pending);
  say(byId("table-name"), source?.name ?? (rows.length ? "The server's table" : "No table is open"));
  say(byId("table-counts"), table.pending ? "Reading…" : (source || rows.length > 0) && table.reply && counts(rows));
  say(byId("table-error"), table.error && `${source?.name ?? "The table"} could not be opened. ${aboutFile(table.error.message)}`);
  say(byId("table-warnings"), table.reply && warnings(schema, table.reply).join(" "));
  // The options are offered where the reader complained or had to guess, and stay while any is set.
  const isInDoubt = table.error || table.reply?.warnings.some((text) => text.includes("--"));
  reading.hidden = !source?.bytes || !(isInDoubt || Object.keys(source.options).length);
  drawOptions(source);

  byId("close").hidden = !source;
  byId("chooser").hidden = !rows.length;
  hold(byId("find"), state.find);
  byId("find").placeholder = byId("find").ariaLabel = table.reply?.hasIds ? "Find by id" : "Find by row number";
  hold(byId("filter"), state.filter);
  hold(byId("sort"), state.sort);
  if (!rows.length) return;
  say(byId("found"), state.find.trim() ? aboutSearch(table.reply, state.find, listed) : aboutList(current));
  drawList(current);
}

const counts = memo((rows) => {
  if (!rows.length) return "It has no rows.";
  const count = (accepted) => rows.filter((row) => row.accepted === accepted).length;
  const parts = [`${typed(count(false))} refused`, count(null) && `${typed(count(null))} unreadable`];
  return `${counted(rows.length, "applicant")}: ${parts.filter(Boolean).join(", ")}`;
});

const warnings = memo((schema, { rows, warnings, hasIds }) => {
  const isUnnamed = schema.id !== null && !hasIds && rows.length > 0;
  const unnamed = isUnnamed ? [`The table has no column “${schema.id}”, so applicants go by row number and notices carry no id.`] : [];
  return [...unnamed, ...warnings.map((text) => aboutValues(schema, aboutFile(text)))];
});

const drawOptions = memo((source) => {
  for (const control of reading.elements) if (control.name) control.value = source?.options[control.name] ?? "";
});

function aboutSearch(table, text, listed) {
  const [exact, noun] = [withId(table, text).length, table.hasIds ? "id" : "row number"];
  if (exact) return exact > 1 && `${typed(exact)} applicants have this ${noun}.`;
  const others = listed.length === 1 ? " One contains it: press Enter." : listed.length ? ` ${typed(listed.length)} contain it.` : "";
  return `No applicant has the ${noun} “${text.trim()}”.${others}`;
}

function aboutList({ state, listed, outcomes }) {
  if (outcomes.error) return "The costs could not be worked out.";
  if (!listed) return "Working out the costs…";
  return state.filter !== "all" && `${counted(listed.length, "applicant")} in this list.`;
}

for (const [name, choices] of [["filter", FILTERS], ["sort", SORTS]]) {
  put(byId(name), Object.entries(choices).map(([value, [label]]) => html("option", { value }, label)));
  byId(name).onchange = ({ target }) => arrange({ [name]: target.value });
}
byId("find").oninput = ({ target }) => find(target.value);
byId("find").onkeydown = (event) => {
  if (event.key === "Enter" && screen.listed?.length === 1) choose(screen.listed[0]);
  else if (event.key === "ArrowDown" || event.key === "ArrowUp") step(event.key === "ArrowDown" ? 1 : -1);
  else return;
  event.preventDefault();
};
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = () => {
  byId("upload").focus();
  close();
};
byId("invent").onclick = invent;
byId("download").onclick = () => download(byId("format").value);
byId("upload").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  if (target.files.length) await open(target.files[0]);
  target.value = "";
};
reading.onsubmit = (event) => {
  event.preventDefault();
  read(store.state.source, Object.fromEntries([...new FormData(reading)].filter(([, value]) => value)));
};
