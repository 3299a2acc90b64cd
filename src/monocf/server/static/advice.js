// The ways to a yes or, where there are none, the diagnosis. And the principal reasons.

import { allow, apply, setCap } from "./actions.js";
import { own } from "./applicant.js";
import { byId, firstClick, hold, html, put } from "./dom.js";
import { memo } from "./memo.js";
import { capital, costText, counted, followed, scoreName, scoreText, shown } from "./words.js";

export function drawAdvice({ schema, applicant, advice, decision, cap, mostChanges }) {
  drawCaps(mostChanges);
  hold(byId("max-changes"), applicant?.cap ?? cap);
  // Advice that stands in while a slider moves is for other values, and must not be applied to these.
  byId("advice").ariaBusy = byId("answers").inert = Boolean(advice.pending);
  const review = advice.reply ?? advice.earlier;
  const excuse = review ? null : advice.pending ? "Searching…" : whyNone(applicant, decision, advice);
  drawAnswers(schema, review, review?.accepted && applicant.row ? applicant.edits : null, excuse);
}

function whyNone(applicant, decision, { error }) {
  if (!applicant) return "Choose an applicant.";
  if (!applicant.cells || decision.error) return "Advice appears once the values are put right.";
  const isLimit = applicant.hasBadLimit || error.faults?.[0].loc[1] === "features";
  return isLimit ? "Advice appears once the limits are put right." : error.message;
}

const drawCaps = memo((most) => {
  byId("max-changes").hidden = !most;
  put(byId("max-changes"), Array.from({ length: most }, (_, at) => html("option", { value: at + 1 }, `Up to ${counted(at + 1, "change")}`)));
});

const drawAnswers = memo((schema, review, edits, excuse) =>
  put(byId("answers"), excuse ? html("p", { class: "banner note" }, excuse) : review.accepted ? accepted(edits) : refused(schema, review)),
);

const banner = (kind, title, text) => html("div", { class: `banner ${kind}` }, html("strong", {}, title), html("p", {}, text));

const move = (label, before, after) => [html("dt", {}, label), html("dd", {}, `${before} → `, html("b", {}, after))];

/** The button goes once it is pressed, so the focus moves to the card around it. */
function button(text, label, act) {
  const click = firstClick(() => {
    byId("advice").focus({ preventScroll: true });
    act();
  });
  return html("button", { "aria-label": label, click }, text);
}

function accepted(edits) {
  if (!edits?.length) return banner("yes", "Nothing needs to change", "These values are accepted as they are.");
  const moves = edits.map(({ feature, filed, value }) => move(capital(feature.label), shown(feature, filed), shown(feature, value)));
  return [banner("yes", "Accepted with these changes", "The row on file is not altered."), html("div", { class: "moves made" }, html("dl", {}, moves))];
}

function refused(schema, review) {
  const { explanation, diagnosis } = review;
  if (!explanation) return banner("", "Nothing may change", "Unlock a feature to see what would help.");
  const { status, proved, counterfactuals, message, lower_bound } = explanation;
  const floor = lower_bound > 0 ? ` None can cost less than ${costText(Math.floor(lower_bound * 1e3) / 1e3 || lower_bound)}.` : "";
  if (status === "found") {
    const note = proved ? "Proved to be the smallest changes that work." : `These work, but smaller changes may too.${floor} ${message ?? ""}`.trim();
    const items = counterfactuals.map((answer, at) => option(schema, review, answer, at + 1));
    return [html("p", { class: "note" }, note), html("ol", { class: "options" }, items)];
  }
  const title = status === "impossible" ? review.held_back ? "Nothing can be advised within these limits" : "Nothing works within these limits" : "No answer was found";
  const text = status === "timeout" ? `The time ran out. Allow fewer changes, or lock some features.${floor}` : message;
  return [banner("no", title, proved ? `Proved. ${text}` : text), diagnosis && diagnosed(diagnosis)];
}

function option(schema, review, answer, rank) {
  const moves = schema.features.flatMap((feature) => {
    const [before, chosen, moved] = [review.values, answer.changes, answer.derived].map((cells) => own(cells, feature.name));
    const after = moved === undefined ? chosen !== undefined && shown(feature, chosen) : followed(feature, moved);
    return after ? move(capital(feature.label), shown(feature, before), after) : [];
  });
  const scores = [review, answer].map((each) => scoreText(schema, each, review));
  const table = html("dl", {}, moves, move(scoreName(schema), ...scores), html("dt", {}, "Cost"), html("dd", {}, costText(answer.cost)));
  const take = button("Apply", `Apply option ${rank}`, () => apply(answer));
  return html("li", {}, html("p", { class: "sentence" }, answer.advice), html("div", { class: "moves" }, table, take));
}

function diagnosed({ summary, loosenings }) {
  // Where there is a loosening, the summary ends with it, and the list below says it again with a button.
  const findings = summary.slice(0, loosenings.length ? -1 : undefined).map((text) => html("p", {}, text));
  const items = loosenings.slice(0, 3).map((loosening, at) => {
    const take = button("Allow", `Allow exception ${at + 1}`, () => allow(loosening));
    const result = html("p", { class: "note" }, `${loosening.advice}, and the answer is then yes.`);
    return html("li", {}, html("p", { class: "sentence" }, loosening.text), result, html("div", { class: "moves" }, take));
  });
  const exceptions = items.length > 0 && [html("h3", {}, "What would have to give"), html("ol", { class: "options" }, items)];
  return html("div", { class: "diagnosis" }, findings, exceptions);
}

export function drawReasons({ decision }) {
  byId("reasons").ariaBusy = Boolean(decision.pending);
  listReasons(decision.reply ?? decision.earlier);
}

const listReasons = memo((review) => {
  byId("reasons").hidden = !review || review.accepted;
  const largest = Math.max(...(review?.reasons ?? []).map(({ shortfall }) => shortfall));
  const reasons = (review?.reasons ?? []).map(({ text, code, shortfall }) => {
    const bar = html("div", { class: "bar", "aria-hidden": true });
    bar.style.width = `${(100 * shortfall) / largest}%`;
    return html("li", {}, text, code && [" ", html("code", {}, code)], shortfall > 0 && bar);
  });
  put(byId("reason-list"), reasons.length ? reasons : html("li", {}, "No one factor stands out."));
});

byId("max-changes").onchange = ({ target }) => setCap(Number(target.value));
