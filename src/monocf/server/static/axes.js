// The picture's axes. Labels are wrapped and never cut, and the picture grows until each category has room for its own.

import { svg } from "./dom.js";
import { capital, isCurrency, pieces, typed } from "./words.js";

const LINE = 14;
const TURNED_ROOM = 130;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 6 });
const ruler = document.createElement("canvas").getContext("2d");

/** Gives the scales `x` and `y`, the `width` and `height` that the picture needs, and the axes' `elements`. */
export function layOut([across, up], room, usualHeight) {
  const upTicks = ticksOf(up, usualHeight / 55).map(([at, text]) => [at, wrap(text, room / 3)]);
  const [top, bottom] = [8, 8 + Math.max(usualHeight, up.levels ? needed(upTicks) : 0)];
  const upTitle = wrap(titleOf(up), bottom - top, true);
  const left = LINE * upTitle.length + 18 + widest(upTicks);

  const texts = ticksOf(across, (room - left) / 66);
  const share = (room - 6 - left) / texts.length - 6;
  const isTurned = Boolean(across.levels) && texts.some(([, text]) => pieces(text).some((word) => widthOf(word.trim()) > share));
  const acrossTicks = texts.map(([at, text]) => [at, across.levels ? wrap(text, isTurned ? TURNED_ROOM : share) : [text]]);
  const right = Math.max(room - 6, isTurned ? left + needed(acrossTicks) : 0);
  const depth = 12 + (isTurned ? widest(acrossTicks) : LINE * mostLines(acrossTicks));
  const acrossTitle = wrap(titleOf(across), right - left, true);

  const [x, y, width] = [scaleOf(across, left, right), scaleOf(up, bottom, top), right + 6];
  const acrossLabel = ([at, lines]) =>
    isTurned
      ? label(lines, x(at), bottom + 8, "end", -90)
      : label(lines, Math.min(x(at), width - widest([[at, lines]]) / 2), bottom + 6 + (LINE * lines.length) / 2, "middle");
  const elements = [
    svg("path", { class: "frame", d: `M${left} ${top}H${right}V${bottom}H${left}Z` }),
    svg("path", { class: "tick", d: [...acrossTicks.map(([at]) => `M${x(at)} ${bottom}v4`), ...upTicks.map(([at]) => `M${left} ${y(at)}h-4`)].join("") }),
    acrossTicks.map(acrossLabel),
    upTicks.map(([at, lines]) => label(lines, left - 8, y(at), "end")),
    svg(
      "g",
      { class: "title" },
      label(acrossTitle, (left + right) / 2, bottom + depth + 2 + (LINE * acrossTitle.length) / 2, "middle"),
      label(upTitle, 2 + (LINE * upTitle.length) / 2, (top + bottom) / 2, "middle", -90),
    ),
  ];
  return { x, y, width, height: bottom + depth + LINE * acrossTitle.length + 6, elements };
}

const titleOf = ({ label, unit, levels }) => capital(label) + (unit && unit !== "share" && !levels && !isCurrency(unit) ? ` (${unit})` : "");
const widest = (ticks) => Math.max(12, ...ticks.flatMap(([, lines]) => lines.map((line) => widthOf(line.trim()))));
const mostLines = (ticks) => Math.max(1, ...ticks.map(([, lines]) => lines.length));
const needed = (ticks) => ticks.length * (LINE * mostLines(ticks) + 4);

/** The middle of its lines is level with the point. */
function label(lines, x, y, anchor, angle = 0) {
  const spans = lines.map((line, at) => svg("tspan", { x: 0, y: LINE * (at - (lines.length - 1) / 2) + 4 }, line));
  return svg("text", { "text-anchor": anchor, transform: `translate(${x} ${y}) rotate(${angle})` }, spans);
}

function widthOf(text, isTitle = false) {
  ruler.font = `${isTitle ? "600 13px" : "12px"} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function wrap(text, room, isTitle) {
  const lines = [""];
  for (const piece of pieces(text).flatMap((word) => (widthOf(word.trim(), isTitle) > room ? [...word] : [word]))) {
    if (lines.at(-1) && widthOf((lines.at(-1) + piece).trim(), isTitle) > room) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

/** Values outside the view land on its edge. */
function scaleOf({ view: [low, high] }, start, end) {
  return (value) => start + (end - start) * Math.min(Math.max((value - low) / (high - low), 0), 1);
}

/** Pairs of a value and its label: every category, or about `most` numbers. A count gets none between whole numbers. */
function ticksOf({ view: [low, high], levels, unit, isWhole }, most) {
  if (levels) return levels.map((level, at) => [at, level]);
  const power = 10 ** Math.floor(Math.log10(Math.max((high - low) / most, isWhole ? 1 : 0)));
  const spacing = [1, 2, 5, 10].map((times) => times * power).find((size) => (high - low) / size <= most);
  const first = Math.ceil(low / spacing);
  return Array.from({ length: Math.floor(high / spacing) - first + 1 }, (_, at) => {
    const value = Number(((first + at) * spacing).toPrecision(15));
    if (unit === "share") return [value, `${typed(100 * value)}%`];
    const digits = spacing >= 5000 ? compact.format(Math.abs(value)) : typed(Math.abs(value));
    return [value, `${value < 0 ? "-" : ""}${isCurrency(unit) ? unit : ""}${digits}`];
  });
}
