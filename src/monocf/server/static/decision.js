// The decision, and its probability against the cutoff.

import { byId } from "./dom.js";
import { percent } from "./words.js";

/** Without a review, there is no decision to show. */
export function showDecision(schema, review, { id, edits }) {
  const state = !review ? "unknown" : review.accepted ? "yes" : "no";
  const { cutoff } = schema;
  byId("decision").dataset.state = state;
  byId("verdict").textContent = { yes: "Accepted", no: "Refused", unknown: "No decision" }[state];
  byId("subject").textContent = id === null ? "New applicant" : `${id}${edits.length ? ", edited" : ""}`;
  byId("review-warnings").textContent = review?.warnings.join(" ") ?? "";
  const probability = review ? `Probability ${percent(review.probability, cutoff ?? 0)}` : "";
  byId("gauge-value").textContent = byId("spoken").textContent = probability;
  byId("gauge-fill").style.width = `${100 * (review?.probability ?? 0)}%`;
  byId("gauge-cutoff").hidden = cutoff === null;
  byId("gauge-label").textContent = cutoff === null ? "" : `Cutoff ${percent(cutoff)}`;
  byId("gauge").style.setProperty("--cutoff", `${100 * cutoff}%`);
}
