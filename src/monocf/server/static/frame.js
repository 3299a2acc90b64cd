// What surrounds the applicant: undo and redo, the decision's fingerprint, and the state of the server.

import { byId, say } from "./dom.js";
import { hasFailed } from "./screen.js";
import { server } from "./server.js";
import { store } from "./store.js";

const CHECK_MS = 5000;
const OBSTACLES = {
  starting: "The server is starting…",
  lost: "The server is not answering. Your table and changes are kept.",
};

export function drawFrame(screen) {
  const { schema, error } = screen;
  const { obstacle, restarts } = server;
  const [form, needsToken] = [byId("sign-in"), obstacle === "token"];
  const isNewlyAsked = needsToken && form.hidden;
  form.hidden = !needsToken;
  if (isNewlyAsked) byId("token").focus();
  say(byId("token-error"), needsToken && server.hasToken && "That token was not accepted.");

  document.querySelector("main").hidden = byId("tools").hidden = needsToken || !schema;
  const restarted = restarts > 0 && "The server was restarted with another model, settings or table. All that you see has been worked out again.";
  const failure = hasFailed(screen) ? "The server failed on a request. Its log may say why. Your table and changes are kept." : undefined;
  const news = !needsToken && (OBSTACLES[obstacle] ?? failure ?? error?.message ?? (schema ? restarted : "Loading…"));
  byId("news").hidden = !news;
  say(byId("waiting"), news);
  byId("retry").hidden = obstacle !== "lost" && !failure;

  say(byId("model"), schema && `Decision ${schema.fingerprint}`);
  byId("undo").ariaDisabled = !store.past.length;
  byId("redo").ariaDisabled = !store.future.length;
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  server.signIn(byId("token").value.trim());
  byId("token").value = "";
};
byId("retry").onclick = () => server.tryAgain();
byId("undo").onclick = () => store.undo();
byId("redo").onclick = () => store.redo();
// A link would add a step to the browser's history, and that step would not hold the open file.
for (const button of document.querySelectorAll(".skip")) button.onclick = () => byId(button.dataset.to).focus();

// The store's undo stands in for the browser's, which knows of typing alone. What a form holds is not in the store.
document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !["z", "y"].includes(key) || event.target.form) return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) store.redo();
  else store.undo();
});
for (const end of ["focusout", "pointerup"]) document.addEventListener(end, () => store.endGesture());

// A page that nobody touches must not go on showing the decisions of a server that has been replaced.
const check = () => document.hidden || server.obstacle || server.check().catch(() => {});
addEventListener("focus", check);
setInterval(check, CHECK_MS);
