// The table: open one, choose a row from it, and download its results.

import { call, send } from "./api.js";
import { byId, html, put } from "./dom.js";
import { typed } from "./words.js";

const STATES = { true: "accepted", false: "refused", null: "unreadable" };

/** `choose` gets a row, or undefined for a new applicant. `searchOptions` gives those of a download. */
export async function startPicker(choose, searchOptions) {
  const [person, reading, error] = [byId("person"), byId("reading"), byId("table-error")];
  let table, chosenFile, uploads = 0;

  function pick(at) {
    person.selectedIndex = Math.min(Math.max(at, 0), person.length - 1);
    const row = table.rows[person.selectedIndex - 1];
    byId("position").textContent = row ? `${typed(person.selectedIndex)} of ${typed(table.rows.length)}` : "";
    choose(row);
  }

  function open({ rows, warnings }, file, query) {
    table = { rows, file, query };
    const options = rows.map((row) => html("option", {}, `${row.id || "(no id)"} · ${STATES[row.accepted]}`));
    put(person, html("option", {}, "New applicant"), options);
    byId("batch").hidden = byId("previous").hidden = byId("next").hidden = !rows.length;
    byId("table-warnings").textContent = file && !rows.length ? "The table has no rows." : warnings.join(" ");
    pick(Math.max(rows.findIndex((row) => row.accepted === false), 0) + 1);
  }

  async function upload() {
    const query = Object.fromEntries([...new FormData(reading)].filter(([, value]) => value));
    const [file, number] = [chosenFile, ++uploads];
    error.textContent = "";
    byId("table-warnings").textContent = `Reading ${file.name}…`;
    const reply = await call(`v1/table?${new URLSearchParams(query)}`, file).catch((refusal) => refusal);
    if (number !== uploads) return;
    // The options are offered where the reader complained or had to guess.
    reading.hidden = reply.warnings?.length === 0;
    if (reply instanceof Error) [byId("table-warnings").textContent, error.textContent] = ["", reply.message];
    else open(reply, file, query);
  }

  async function download({ currentTarget: button }) {
    if (button.ariaBusy === "true") return;
    const format = byId("format").value;
    const query = new URLSearchParams({ ...table.query, ...searchOptions(), format });
    [error.textContent, button.ariaBusy] = ["", true];
    try {
      const response = await send(`v1/${table.file ? "table" : "rows"}/results?${query}`, table.file);
      const href = URL.createObjectURL(await response.blob());
      html("a", { href, download: `results.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (refusal) {
      error.textContent = refusal.message;
    }
    button.ariaBusy = false;
  }

  open(await call("v1/rows"));
  person.onchange = () => pick(person.selectedIndex);
  byId("previous").onclick = () => pick(person.selectedIndex - 1);
  byId("next").onclick = () => pick(person.selectedIndex + 1);
  byId("download").onclick = download;
  byId("upload").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    if (!target.files.length) return;
    [chosenFile, target.value] = [target.files[0], ""];
    reading.reset();
    upload();
  };
  reading.onsubmit = (event) => {
    event.preventDefault();
    upload();
  };
}
