// The ways to a yes or, where there are none, the diagnosis. And the principal reasons.

import { acceptBlanks, allow, apply, setCap } from "./actions.js";
import { byId, firstClick, hold, html, put, say } from "./dom.js";
import { memo } from "./memo.js";
import { capital, costText, counted, scoreName, scoreText, shown } from "./words.js";

export function drawAdvice({ schema, applicant, advice, decision, usualCap, mostChanges }) {
  drawCaps(mostChanges);
  hold(byId("max-changes"), applicant?.cap ?? usualCap);
  byId("max-changes").disabled = !applicant;
  // Advice that stands in while a slider moves is for other values, and must not be applied to these.
  byId("advice").ariaBusy = byId("answers").inert = Boolean(advice.pending);
  const review = advice.reply ?? advice.earlier;
  const excuse = review ? null : advice.pending ? "Searching…" : whyNone(applicant, decision, advice);
  const request = (decision.reply ?? decision.earlier)?.request ?? null;
  drawAnswers(schema, review, review?.accepted ? applicant.edits : null, request, excuse, Boolean(applicant?.isUnfinished));
  // Where the form is below the advice, the first answer stays in view beside the decision.
  const first = review?.explanation?.counterfactuals[0]?.advice;
  say(byId("first-answer"), advice.reply && !review.accepted && (first ? `${first}.` : "No change can be advised within these limits."));
}

function whyNone(applicant, decision, { error }) {
  if (!applicant) return "Choose an applicant.";
  if (applicant.isUnfinished) return "Fill in their details, and the decision appears.";
  if (!applicant.question || decision.error) return "Advice appears once the values are put right.";
  const isLimit = applicant.hasBadLimit || error.faults?.[0].loc[1] === "features";
  return isLimit ? "Advice appears once the limits are put right." : error.message;
}

const drawCaps = memo((most) => {
  byId("max-changes").hidden = !most;
  put(byId("max-changes"), Array.from({ length: most }, (_, at) => html("option", { value: at + 1 }, `Up to ${counted(at + 1, "change")}`)));
});

const drawAnswers = memo((schema, review, edits, request, excuse, isUnfinished) => {
  const goOn = isUnfinished && html("div", { class: "moves" }, button("Take empty fields as missing", null, acceptBlanks));
  const answers = excuse ? [html("p", { class: "banner note" }, excuse), goOn] : review.accepted ? accepted(edits) : refused(schema, review, request);
  put(byId("answers"), answers);
});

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
  return [banner("yes", "Accepted with these changes", "Their own details are kept. Reset goes back to them."), html("div", { class: "moves made" }, html("dl", {}, moves))];
}

function refused(schema, review, request) {
  const { explanation, diagnosis } = review;
  if (!explanation) return banner("", "Nothing may change", "Unlock a feature, or widen its limits, to see what would help.");
  const { status, proved, counterfactuals, message, lower_bound } = explanation;
  const floor = lower_bound > 0 ? ` None can cost less than ${costText(Math.floor(lower_bound * 1e3) / 1e3 || lower_bound)}.` : "";
  if (status === "found") {
    const note = proved ? "Proved to be the smallest changes that work." : `These work, but smaller changes may too.${floor} ${message ?? ""}`.trim();
    const items = counterfactuals.map((answer, at) => option(schema, review, answer, at + 1));
    return [html("p", { class: "note" }, note), html("ol", { class: "options" }, items)];
  }
  const title = request ? "A figure is missing" : status === "impossible" ? review.held_back ? "Nothing can be advised within these limits" : "Nothing works within these limits" : "No answer was found";
  const text = status === "timeout" ? `The time ran out. Allow fewer changes, or lock some features.${floor}` : message;
  return [banner("no", title, proved ? `Proved. ${text}` : text), diagnosis && diagnosed(diagnosis)];
}

function option(schema, review, answer, rank) {
  const moves = review.moves[rank - 1].map(({ label, before, after }) => move(capital(label), before, after));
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
  say(byId("summary"), review?.summary);
  say(byId("request"), review?.request);
  const largest = Math.max(...(review?.reasons ?? []).map(({ shortfall }) => shortfall));
  const reasons = (review?.reasons ?? []).map(({ text, detail, code, shortfall }) => {
    const bar = html("div", { class: "bar", "aria-hidden": true });
    bar.style.width = `${(100 * shortfall) / largest}%`;
    return html("li", {}, text, detail && ` ${detail}`, code && [" ", html("code", {}, code)], shortfall > 0 && bar);
  });
  put(byId("reason-list"), reasons.length ? reasons : html("li", {}, "No one factor stands out."));
});

byId("max-changes").onchange = ({ target }) => setCap(Number(target.value));
