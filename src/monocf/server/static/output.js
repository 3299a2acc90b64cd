// What leaves the page, as a file or on paper. Each first makes sure that the file and the server are still those on show.

import { byId, html, say } from "./dom.js";
import { ANSWERS, screen, updates } from "./screen.js";
import { readJson, server } from "./server.js";
import { store } from "./store.js";
import { aboutTable } from "./table.js";
import { aboutFile } from "./words.js";

/** `button` is busy meanwhile, and `work` may give a complaint. */
async function attempt(button, work) {
  if (button.ariaBusy === "true") return;
  button.ariaBusy = true;
  say(byId("complaint"), "");
  say(byId("complaint"), await work().catch((error) => aboutFile(error.message)));
  button.ariaBusy = false;
}

/** Chromium refuses to read a file that has been saved since it was chosen, and Firefox gives its new content. */
async function hasChanged(source) {
  if (!source?.bytes) return false;
  const now = await source.file?.arrayBuffer().catch(() => null);
  if (now?.byteLength !== source.bytes.byteLength) return true;
  const before = new Uint8Array(source.bytes);
  return new Uint8Array(now).some((byte, at) => byte !== before[at]);
}

const changedFile = ({ name, file }) => `The file ${name} ${file ? "changed" : "may have changed since the page was reloaded"}: open it again.`;

export function download(format) {
  return attempt(byId("download"), async () => {
    const [{ state: { source }, usualCap }, { restarts }] = [screen, server];
    if (await hasChanged(source)) return changedFile(source);
    const { path } = aboutTable(source, "results", { format, k: ANSWERS, max_changes: usualCap || 1, first_row: 1 });
    const content = await server.send(path, source?.bytes);
    if (server.restarts !== restarts) return "Nothing was downloaded, because the results have changed. Look at them, and download again.";
    const href = URL.createObjectURL(content);
    html("a", { href, download: `${source ? `${source.name.replace(/\.\w+$/, "")}-` : ""}results.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

/**
 * `sheet` gives what would be printed now: `{ pending }`, `{ complaint }`, `{ hasLetter }` for a refused row as it was
 * filed, or anything else, which the page itself then has on paper.
 */
export function print(sheet) {
  return attempt(byId("print"), async () => {
    const [{ state }, { restarts }] = [screen, server];
    if (screen.applicant?.row && (await hasChanged(state.source))) return changedFile(state.source);
    await server.check();
    while (sheet().pending) await new Promise((resolve) => updates.addEventListener("change", resolve, { once: true }));
    const { complaint, hasLetter } = sheet();
    const letter = hasLetter && (await letterFor(screen));
    if (server.restarts !== restarts || store.state !== state) return "Nothing was printed, because the page changed. Look at it, and print again.";
    if (complaint) return complaint;
    (letter ? byId("letter").contentWindow : window).print();
    return letter && letter.warnings.some((text) => text.startsWith("reason_codes")) && "One of the reasons on this notice has no code.";
  });
}

/** The server writes it from the file itself. Its frame has a policy of its own, under which no script runs. */
async function letterFor({ state: { source }, applicant }) {
  const { path } = aboutTable(source, "notice", { row: applicant.row.at });
  const letter = await readJson(await server.send(path, source?.bytes));
  const page = byId("letter").contentDocument;
  page.open();
  page.write(letter.html);
  page.close();
  await Promise.allSettled([page.fonts.ready, ...[...page.images].map((image) => image.decode())]);
  return letter;
}

store.addEventListener("change", () => say(byId("complaint"), ""));
