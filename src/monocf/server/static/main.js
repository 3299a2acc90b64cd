// Holds the applicant, and connects edits to the parts of the page that follow them.

import { showAdvice } from "./advice.js";
import { call } from "./api.js";
import { Applicant } from "./applicant.js";
import { showDecision } from "./decision.js";
import { byId, html, put } from "./dom.js";
import { Follower } from "./follower.js";
import { Form } from "./form.js";
import { writeNotice } from "./notice.js";
import { startPicker } from "./picker.js";
import { Surface } from "./surface.js";
import { counted } from "./words.js";

const ANSWERS = 4;
const MOST_CHANGES = 20;

async function start() {
  const schema = await call("v1/schema");
  const cap = byId("max-changes");
  const movable = schema.features.filter(({ change }) => change !== "never").length;
  const caps = Array.from({ length: Math.min(movable, MOST_CHANGES) }, (_, at) => at + 1);
  put(cap, caps.map((value) => html("option", { value }, `Up to ${counted(value, "change")}`)));
  let applicant, chosenCap = Math.min(3, movable);

  const searchOptions = () => ({ k: ANSWERS, max_changes: chosenCap });
  const form = new Form(schema, () => applicant, update);
  const surface = new Surface(schema, apply);
  const reviews = new Follower("v1/review", ["decision", "advice", "reasons"].map(byId), ({ reply, error }, subject) => {
    const isBeside = form.blame(error);
    byId("review-error").textContent = !error ? "" : isBeside ? `Check the field ${labelOf(error.loc[2])}.` : error.message;
    showDecision(schema, reply, subject);
    showAdvice(schema, reply, subject, { apply, loosen });
    byId("answers").inert = false;
    writeNotice(reply, subject);
    surface.follow(reply, subject.question);
  });
  const labelOf = (name) => `“${schema.features.find((feature) => feature.name === name).label}”`;

  function update() {
    const { id, edited, edits, limits } = applicant;
    const question = applicant.question();
    byId("reset").ariaDisabled = !edited && !limits.size && Number(cap.value) === chosenCap;
    reviews.ask({ ...question, k: ANSWERS, max_changes: Number(cap.value) }, { id, edits, question });
  }

  function refresh() {
    form.refresh();
    update();
  }

  function apply(changes) {
    applicant.apply(changes);
    refresh();
    // The button that was pressed is about to go.
    byId("advice").focus({ preventScroll: true });
  }

  function loosen({ features, max_changes }) {
    applicant.limits = new Map(Object.entries(features));
    cap.value = Math.min(max_changes, caps.length);
    apply({});
  }

  function choose(row) {
    applicant = new Applicant(schema, row);
    cap.value = chosenCap;
    reviews.forget();
    surface.forget();
    // Until the replies come, what is on show is another person's, and must be neither applied nor printed.
    byId("answers").inert = byId("plot").inert = true;
    writeNotice(null, {});
    refresh();
  }

  cap.onchange = () => {
    chosenCap = Number(cap.value);
    update();
  };
  byId("reset").onclick = () => {
    applicant.reset();
    cap.value = chosenCap;
    refresh();
  };
  byId("print").onclick = () => window.print();
  byId("model").textContent = `Model ${schema.model_hash.slice(0, 12)}`;
  await startPicker(choose, searchOptions);
  byId("waiting").hidden = true;
  document.querySelector("main").hidden = false;
}

start().catch((error) => (byId("waiting").textContent = error.message));
