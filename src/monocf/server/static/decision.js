// The decision: whom it is about, the score against the cutoff, and the policy rules that fail.

import { byId, html, put, say } from "./dom.js";
import { limitsInWords } from "./limits.js";
import { memo } from "./memo.js";
import { aboutValues, capital, counted, listed, scoreName, scoreText, shown, typed } from "./words.js";

export function drawDecision(screen) {
  const { schema, applicant, decision } = screen;
  const review = decision.reply ?? decision.earlier;
  const state = !review ? "unknown" : review.accepted ? "yes" : "no";
  byId("decision").dataset.state = state;
  byId("decision").ariaBusy = Boolean(decision.pending);
  say(byId("verdict"), decision.pending && !review ? "…" : applicant?.isUnfinished ? "No decision yet" : { yes: "Accepted", no: "Refused", unknown: "No decision" }[state]);
  say(byId("subject"), applicant ? (applicant.row?.name ?? "New applicant") : "No applicant is chosen");
  byId("what-if").hidden = !applicant || applicant.isUnfinished || !differences(screen).length;
  say(byId("review-error"), applicant && whyNone(schema, applicant, decision.error));
  const doubts = applicant?.fields.filter(({ isDoubtful }) => isDoubtful) ?? [];
  const doubt = review && doubts.length > 0 && `Check ${labels(doubts)}: the decision may rest on a value that was not meant, or that the model never met.`;
  say(byId("review-warnings"), [doubt, ...(review?.warnings ?? []).map((text) => aboutValues(schema, text))].filter(Boolean).join(" "));
  drawScore(schema, review);
}

const labels = (fields) => listed(fields.map(({ feature }) => `“${capital(feature.label)}”`));

function whyNone(schema, { fields, row, edits }, error) {
  const isBlamed = ({ name }) => error?.faults?.some(({ loc }) => loc[2] === name);
  const bad = fields.filter((field) => field.error || isBlamed(field.feature));
  if (row?.message && !edits.length) return `This row cannot be read. ${aboutValues(schema, row.message)}`;
  return bad.length ? `Check ${labels(bad)}.` : error && aboutValues(schema, error.message);
}

/** How the applicant on show departs from the row on file and the model's own limits, a sentence each. */
export function differences({ applicant: { row, edits, limited, fields, cap }, usualCap }) {
  const stated = ({ feature, value }) => `${capital(feature.label)}: ${shown(feature, value)}`;
  const own = row ? [] : fields.filter(({ feature }) => feature.in_rows).map(({ feature, filed }) => stated({ feature, value: filed }));
  const tried = edits.map((field) => (field.feature.in_rows ? `${stated(field)} instead of ${shown(field.feature, field.filed)}` : stated(field)));
  return [
    ...(row ? [] : ["The applicant is not on file"]),
    ...own,
    ...tried,
    ...limited.map((field) => `${capital(field.feature.label)}: ${limitsInWords(field).replace(/^./, (first) => first.toLowerCase())}`),
    ...(cap === usualCap ? [] : [`Up to ${counted(cap, "change")} instead of ${usualCap}`]),
  ];
}

const drawScore = memo((schema, review) => {
  const value = review && (review.score ?? review.probability);
  const ends = review ? [review.at_least, review.at_most].filter((end) => end !== null) : [];
  const [low, high] = schema.scores ? [Math.min(...schema.scores, ...ends), Math.max(...schema.scores, ...ends)] : [0, 1];
  const place = (x) => `${100 * Math.min(Math.max((x - low) / (high - low) || 0, 0), 1)}%`;
  const score = value != null && `${scoreName(schema)} ${scoreText(schema, review, review)}`;
  const needed = review && neededText(review);
  say(byId("gauge-value"), score);
  say(byId("gauge-label"), needed);
  say(byId("spoken"), score && `${score}. ${needed || ""}`);
  byId("gauge-fill").style.width = score ? place(value) : 0;
  byId("gauge").style.setProperty("--cutoff", place(ends.reduce((sum, end) => sum + end / ends.length, 0)));
  const marks = ends.map((end) => html("div", { class: "cutoff" }));
  marks.forEach((mark, at) => (mark.style.left = place(ends[at])));
  put(byId("gauge-marks"), marks);
  const rule = (name) => html("li", {}, html("b", {}, "Fails policy: "), name, " ", html("code", {}, schema.require[name]));
  put(byId("failed"), review?.failed.map(rule));
  const setters = schema.features.filter(({ name }) => schema.threshold_reads.includes(name)).map(({ label }) => label);
  const others = Object.entries(review?.outputs ?? {}).map(([name, x]) => `${capital(name)}: ${x === null ? "no score" : typed(Number(x.toPrecision(4)))}.`);
  say(byId("beside"), review && [...others, setters.length > 0 && `The ${schema.scores ? "score needed" : "cutoff"} depends on ${listed(setters)}.`].filter(Boolean).join(" "));
});

function neededText({ at_least, at_most }) {
  if (at_most === null) return at_least !== null && `Cutoff ${typed(at_least)}`;
  return at_least === null ? `At most ${typed(at_most)}` : `From ${typed(at_least)} to ${typed(at_most)}`;
}
