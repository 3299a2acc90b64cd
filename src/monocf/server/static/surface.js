// The card around the picture: which two features it shows, or why there is none.

import { setAxes } from "./actions.js";
import { byId, html, put, say } from "./dom.js";
import { memo } from "./memo.js";
import { drawPlot } from "./plot.js";
import { hasPlace, screen } from "./screen.js";
import { aboutValues, capital } from "./words.js";

const [card, holder, selects] = [byId("surface"), byId("plot"), [byId("axis-x"), byId("axis-y")]];

export function drawSurface({ schema, applicant, decision, surface, axes }) {
  const picture = surface.reply ?? surface.earlier;
  card.hidden = schema.features.length < 2;
  card.ariaBusy = holder.inert = Boolean(surface.pending);
  card.classList.toggle("empty", !picture);
  drawChoices(schema);
  const names = picture?.axes.map(({ name }) => name) ?? [];
  selects.forEach((select, at) => {
    const name = axes[at]?.feature.name ?? names[at];
    select.selectedIndex = schema.features.findIndex((feature) => feature.name === name);
    select.disabled = !applicant || name === undefined;
  });
  const review = decision.reply ?? decision.earlier;
  const excuse = picture || surface.pending ? "" : whyNone(schema, surface, axes);
  draw(schema, picture, review?.at_least ?? null, review?.at_most ?? null, applicant?.cap, excuse, holder.clientWidth);
}

function whyNone(schema, { error }, axes) {
  const absent = axes.find((field) => !hasPlace(field));
  if (absent) return `${capital(absent.feature.label)} has no value for this applicant. Choose another feature.`;
  return error ? aboutValues(schema, error.message) : "There is nothing to draw.";
}

const drawChoices = memo(({ features }) => {
  for (const select of selects) put(select, features.map(({ label }) => html("option", {}, capital(label))));
});

const draw = memo((schema, picture, at_least, at_most, cap, excuse, width) => {
  if (picture && width) return drawPlot(holder, byId("plot-note"), schema, picture, { at_least, at_most }, cap);
  put(holder, excuse);
  say(byId("plot-note"), "");
});

selects.forEach((select, at) => {
  select.onchange = () => {
    const names = selects.map(({ selectedIndex }) => screen.schema.features[selectedIndex].name);
    // Choosing the other axis's feature swaps the two.
    if (names[0] === names[1]) names[1 - at] = (screen.axes[at]?.feature ?? screen.surface.earlier.axes[at]).name;
    setAxes(names);
  };
});
addEventListener("resize", () => screen.schema && drawSurface(screen));
