// The page's own sheet: a what-if that says how it departs from the row on file, or else a record of the decision.
// The notice for a refused row is the lender's letter, which comes from the server.

import { differences } from "./decision.js";
import { byId, html, put } from "./dom.js";
import { print } from "./output.js";
import { screen } from "./screen.js";
import { server } from "./server.js";

const MOST_OPTIONS = 3;

function sheetOf(current) {
  const { schema, applicant, decision, advice } = current;
  if (server.obstacle || !schema || decision.pending || advice.pending) return { pending: true };
  if (!applicant || !decision.reply || !advice.reply) return { complaint: "There is no decision to print until an applicant is chosen and every field is right." };
  const [review, changes] = [{ ...decision.reply, explanation: advice.reply.explanation }, differences(current)];
  return { review, changes, hasLetter: !review.accepted && !changes.length };
}

export function drawNotice(current) {
  const { review, changes, hasLetter } = sheetOf(current);
  if (!review) return put(byId("notice"), html("p", {}, "There is no decision to print."));
  const id = current.applicant.row?.id;
  const list = (texts) => html("ol", {}, texts.map((text) => html("li", {}, text)));
  const options = review.explanation?.counterfactuals.slice(0, MOST_OPTIONS) ?? [];
  const fact = (name, value) => [html("dt", {}, name), html("dd", {}, value)];
  const reasons = review.reasons.map(({ text, detail, code }) => [text, detail, code && `(${code})`].filter(Boolean).join(" "));
  const sheet = [
    html("h1", {}, changes.length ? "What the decision would be" : hasLetter ? "Summary of the decision" : "Notice of decision"),
    changes.length > 0 && html("section", { id: "caveat" }, html("strong", {}, "This supposes:"), list(changes)),
    // The browser's own menu prints at once, and cannot wait for the server.
    hasLetter && html("p", { id: "caveat" }, "For the applicant's notice, use the Print button on the page."),
    html(
      "dl",
      {},
      id && fact("Applicant", id),
      fact("Date", new Date().toLocaleDateString("en-GB", { dateStyle: "long" })),
      fact(changes.length ? "Would be" : "Decision", review.accepted ? "Accepted" : "Refused"),
    ),
    review.summary && html("p", {}, review.summary),
    reasons.length > 0 && [html("h2", {}, "The principal reasons"), list(reasons)],
    review.request && html("p", {}, review.request),
    options.length > 0 && [
      html("h2", {}, "What would change the decision"),
      html("p", {}, "Any one of these is enough, if everything else stays the same."),
      list(options.map(({ advice }) => `${advice}.`)),
    ],
    review.explanation?.status === "impossible" && [
      html("h2", {}, "What would change the decision"),
      html("p", {}, review.explanation.message),
    ],
    html("footer", {}, `Version of the model and criteria used: ${review.fingerprint}. This is not a promise about a later application.`),
  ];
  // Browsers repeat a table's head on every page, so that no page of a what-if can pass for a notice.
  const mark = html("thead", {}, html("tr", {}, html("th", {}, "What-if: not a notice of decision")));
  put(byId("notice"), changes.length ? html("table", { role: "presentation" }, mark, html("tbody", {}, html("tr", {}, html("td", {}, sheet)))) : sheet);
}

const printNotice = () => print(() => sheetOf(screen));

byId("print").onclick = printNotice;
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key !== "p" || !screen.schema) return;
  event.preventDefault();
  printNotice();
});
