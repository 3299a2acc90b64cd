// The ways to a yes or, where there are none, the diagnosis. And the principal reasons.

import { byId, html, put } from "./dom.js";
import { capital, percent, shown } from "./words.js";

/** `edits` are how the row differs from the file's. `actions` has `apply(changes)` and `loosen(loosening)`. */
export function showAdvice(schema, review, { edits }, actions) {
  put(byId("answers"), review?.accepted && edits.length ? outcome(edits, actions.apply) : content(schema, review, actions));
  byId("reasons").hidden = !review || review.accepted;
  const largest = review?.reasons[0]?.shortfall;
  const reasons = (review?.reasons ?? []).map(({ text, shortfall }) => {
    const bar = html("div", { class: "bar", "aria-hidden": true });
    bar.style.width = `${(100 * shortfall) / largest}%`;
    return html("li", {}, text, bar);
  });
  put(byId("reason-list"), reasons.length ? reasons : html("li", {}, "No factor falls below the average applicant's."));
}

function content(schema, review, actions) {
  if (!review) return banner("", "No advice yet", "It appears once the error is put right.");
  if (review.accepted) return banner("yes", "Nothing needs to change", "The model accepts these values as they are.");
  const { explanation, diagnosis } = review;
  if (!explanation) return banner("", "Every feature is locked", "Unlock one to see what would help.");
  const { status, proved, counterfactuals, message } = explanation;
  if (status === "found") {
    const note = proved ? "Proved to be the smallest changes that work." : (message ?? "Smaller changes may work too.");
    const items = counterfactuals.map((answer, at) => option(schema, review, answer, at + 1, actions.apply));
    return [html("p", { class: "note" }, note), html("ol", { class: "options" }, items)];
  }
  const title = status === "impossible" ? "Nothing works within these limits" : "No answer was found";
  return [banner("no", title, proved ? `Proved. ${message}` : message), diagnosis && diagnosed(diagnosis, actions.loosen)];
}

const banner = (kind, title, text) => html("div", { class: `banner ${kind}` }, html("strong", {}, title), html("p", {}, text));

function outcome(edits, apply) {
  const moves = edits.flatMap(({ feature, was, now }) => move(capital(feature.label), shown(feature, was), shown(feature, now)));
  const click = () => apply(Object.fromEntries(edits.map(({ feature, was }) => [feature.name, was])));
  return [
    banner("yes", "That does it", "The model accepts the applicant with these changes."),
    html("div", { class: "moves made" }, html("dl", {}, moves), html("button", { click }, "Undo")),
  ];
}

function option(schema, review, { advice, changes, probability }, rank, apply) {
  const moves = schema.features.filter(({ name }) => Object.hasOwn(changes, name)).map((feature) => {
    const [before, after] = [review.values, changes].map((cells) => shown(feature, cells[feature.name]));
    return move(capital(feature.label), before, after);
  });
  const button = html("button", { "aria-label": `Apply option ${rank}`, click: () => apply(changes) }, "Apply");
  const chances = [review.probability, probability].map((value) => percent(value, schema.cutoff ?? 0));
  const table = html("dl", {}, moves.flat(), move("Probability", ...chances));
  return html("li", {}, html("p", { class: "sentence" }, advice), html("div", { class: "moves" }, table, button));
}

const move = (label, before, after) => [
  html("dt", {}, label),
  html("dd", {}, `${before} → `, html("b", {}, after)),
];

function diagnosed({ summary, loosenings }, loosen) {
  // Where there is a loosening, the summary ends with it, and the list below says it again with a button.
  const findings = summary.slice(0, loosenings.length ? -1 : undefined).map((text) => html("p", {}, text));
  const items = loosenings.slice(0, 3).map((loosening, at) => {
    const click = () => loosen(loosening);
    const button = html("button", { "aria-label": `Allow exception ${at + 1}`, click }, "Allow");
    const result = html("p", { class: "note" }, `${loosening.advice}, and the answer is then yes.`);
    return html("li", {}, html("p", { class: "sentence" }, loosening.text), result, html("div", { class: "moves" }, button));
  });
  const exceptions = items.length ? [html("h3", {}, "What would have to give"), html("ol", { class: "options" }, items)] : [];
  return html("div", { class: "diagnosis" }, findings, exceptions);
}
