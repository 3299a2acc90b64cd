// The page that is printed. It is made from one review, so it can hold nothing about anyone else.

import { byId, html, put } from "./dom.js";

const MOST_OPTIONS = 3;

export function writeNotice(review, { id, edits }) {
  if (!review) return put(byId("notice"), html("p", {}, "There is no decision to print."));
  const list = (texts) => html("ol", {}, texts.map((text) => html("li", {}, text)));
  const options = review.explanation?.counterfactuals.slice(0, MOST_OPTIONS) ?? [];
  const fact = (name, value) => [html("dt", {}, name), html("dd", {}, value)];
  put(
    byId("notice"),
    html("h1", {}, "Notice of decision"),
    html(
      "dl",
      {},
      id ? fact("Applicant", id) : [],
      fact("Date", new Date().toLocaleDateString("en-GB", { dateStyle: "long" })),
      fact("Decision", review.accepted ? "Accepted" : "Refused"),
    ),
    edits.length > 0 && html("p", { class: "caveat" }, "This is a what-if: some values differ from those on file."),
    review.reasons.length > 0 && [html("h2", {}, "The principal reasons"), list(review.reasons.map(({ text }) => text))],
    options.length > 0 && [
      html("h2", {}, "What would change the decision"),
      html("p", {}, "Any one of these is enough, if everything else stays the same."),
      list(options.map(({ advice }) => `${advice}.`)),
    ],
    review.explanation?.status === "impossible" && [
      html("h2", {}, "What would change the decision"),
      html("p", {}, "None of the changes that were considered would be enough."),
    ],
    html(
      "footer",
      {},
      `A statistical model (${review.model_hash.slice(0, 12)}) gave this result. `,
      "This notice describes the model as it is today, and is not a promise about a later application.",
    ),
  );
}
