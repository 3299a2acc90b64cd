// The page that is printed: the notice for the row as filed, or a what-if that says how it departs from that.

import { differences } from "./decision.js";
import { byId, html, put } from "./dom.js";
import { print } from "./output.js";
import { screen } from "./screen.js";
import { server } from "./server.js";

const MOST_OPTIONS = 3;

function noticeOf({ schema, applicant, decision, advice }) {
  if (server.obstacle || !schema || decision.pending || advice.pending) return { pending: true };
  if (!applicant || !decision.reply || !advice.reply) return { complaint: "There is no decision to print until an applicant is chosen and every field is right." };
  return { review: { ...advice.reply, reasons: decision.reply.reasons } };
}

export function drawNotice(current) {
  const { review } = noticeOf(current);
  if (!review) return put(byId("notice"), html("p", {}, "There is no decision to print."));
  const [id, changes] = [current.applicant.row?.id, differences(current)];
  const list = (texts) => html("ol", {}, texts.map((text) => html("li", {}, text)));
  const options = review.explanation?.counterfactuals.slice(0, MOST_OPTIONS) ?? [];
  const fact = (name, value) => [html("dt", {}, name), html("dd", {}, value)];
  put(
    byId("notice"),
    changes.length > 0 && html("section", { id: "caveat" }, html("strong", {}, "What-if: not a notice of decision"), list(changes)),
    html("h1", {}, "Notice of decision"),
    html(
      "dl",
      {},
      id && fact("Applicant", id),
      fact("Date", new Date().toLocaleDateString("en-GB", { dateStyle: "long" })),
      fact("Decision", review.accepted ? "Accepted" : "Refused"),
    ),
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

const printNotice = () => print(() => noticeOf(screen));

byId("print").onclick = printNotice;
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key !== "p" || !screen.schema) return;
  event.preventDefault();
  printNotice();
});
