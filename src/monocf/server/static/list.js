// The list of applicants. Only the rows in view are elements, since a table can have 10,000.

import { choose } from "./actions.js";
import { byId, html, put } from "./dom.js";
import { memo } from "./memo.js";
import { screen } from "./screen.js";
import { isChanged } from "./table.js";
import { costText } from "./words.js";

const STATUSES = { true: "accepted", false: "refused", null: "unreadable" };
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
const [list, holder] = [byId("people"), byId("people-rows")];

const rowHeight = () => parseFloat(getComputedStyle(list).getPropertyValue("--row"));

export function drawList({ listed, applicant, outcomes, state }) {
  holder.style.setProperty("--count", listed?.length ?? 0);
  list.ariaBusy = Boolean(outcomes.pending);
  bringIntoView(listed, applicant?.row);
  const first = Math.floor(list.scrollTop / rowHeight());
  drawRows(listed, applicant?.row, outcomes.reply, state.work, first);
}

const bringIntoView = memo((listed, chosen) => {
  const top = Math.max(listed?.indexOf(chosen) ?? 0, 0) * rowHeight();
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + rowHeight() - list.clientHeight), top);
});

const drawRows = memo((listed, chosen, outcomes, work, first) => {
  const options = (listed ?? []).slice(first, first + 8).map((row, offset) => {
    const isChosen = row === chosen;
    const position = { "aria-posinset": first + offset + 1, "aria-setsize": listed.length };
    const option = html(
      "div",
      { role: "option", id: `person-${row.at}`, "aria-selected": isChosen, ...position, title: row.name, click: () => choose(row) },
      html("span", {}, row.name, isChanged(work[row.key]) && html("em", {}, " changed")),
      html("span", { class: STATUSES[row.accepted] }, STATUSES[row.accepted]),
      html("span", {}, outcomeText(outcomes?.[row.at])),
    );
    option.style.setProperty("--at", first + offset);
    return option;
  });
  put(holder, options);
  list.setAttribute("aria-activedescendant", options.find((option) => option.ariaSelected === "true")?.id ?? "");
});

function outcomeText(outcome) {
  if (!outcome || outcome.status === "already" || outcome.status === "unreadable") return "";
  if (outcome.status === "found") return `cost ${outcome.proved ? "" : "≤"}${costText(outcome.cost)}`;
  return outcome.status === "impossible" ? "no advice" : "none found";
}

/** From someone who is not in the list, any step leads to its first row. */
export function step(count) {
  const { listed, applicant } = screen;
  const at = listed?.indexOf(applicant?.row) ?? -1;
  if (listed?.length) choose(listed[at < 0 ? 0 : Math.min(Math.max(at + count, 0), listed.length - 1)]);
}

list.onscroll = () => drawList(screen);
list.onkeydown = (event) => {
  if (event.key in STEPS) {
    event.preventDefault();
    step(STEPS[event.key]);
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    // The key then lands in the box, and begins a new search.
    byId("find").select();
    byId("find").focus();
  }
};
