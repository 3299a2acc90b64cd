// The picture: the decision over two features, with the person, the staircase and its corners.

import { put, svg } from "./dom.js";
import { scaleOf, ticksOf, titleOf } from "./scale.js";

// From near the cutoff to far from it.
const YES = ["#e1f3ee", "#cdeae2", "#b7e0d5", "#a0d5c7", "#88c9b9"];
const NO = ["#fdf4ea", "#fbe9d8", "#f7ddc4", "#f3d0b0", "#eec29b"];
const UNKNOWN = "#eceff1";
const LETTER_WIDTH = 7;
const ARROWS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 };

export function drawPlot(holder, note, surface, cutoff, apply) {
  const { clientWidth: width, clientHeight: height } = holder;
  if (!width) return;
  const [across, up] = surface.axes;
  const [right, top, bottom] = [width - 6, 8, height - 44];
  const upTicks = ticksOf(up, (bottom - top) / (up.levels ? 18 : 50)).map(([at, text]) => [at, cut(text, width / 5)]);
  const left = 32 + LETTER_WIDTH * Math.max(2, ...upTicks.map(([, text]) => text.length));
  const acrossTicks = ticksOf(across, (right - left) / (across.levels ? 50 : 62));
  const [x, y] = [scaleOf(across, left, right), scaleOf(up, bottom, top)];
  const box = ([x0, x1], [y0, y1]) => `M${x(x0)} ${y(y0)}H${x(x1)}V${y(y1)}H${x(x0)}Z`;
  // A box with no area would be drawn there and back, and its dashes would fill each other's gaps.
  const [[x0, x1], [y0, y1]] = [across.allowed, up.allowed];
  const reach = x0 === x1 || y0 === y1 ? `M${x(x0)} ${y(y0)}L${x(x1)} ${y(y1)}` : box(across.allowed, up.allowed);
  const inView = (line) => surface.axes.every(({ view }, at) => line[1][at] > view[0] && line[0][at] < view[1]);
  const steps = surface.staircase.filter(inView).map(([[x0, y0], [x1, y1]]) => `M${x(x0)} ${y(y0)}L${x(x1)} ${y(y1)}`);
  const person = { cx: x(across.row), cy: y(up.row) };
  const way = svg("line", { class: "way", x1: person.cx, y1: person.cy, x2: person.cx, y2: person.cy });

  function pointAt(corner) {
    const [toX, toY] = corner?.position ?? [across.row, up.row];
    way.setAttribute("x2", x(toX));
    way.setAttribute("y2", y(toY));
    note.textContent = corner ? `${corner.advice}.` : caption(surface);
  }

  const room = (right - left) / acrossTicks.length;
  const [middleX, middleY] = [(left + right) / 2, (top + bottom) / 2];
  const label = (text, at) => svg("text", { "text-anchor": "middle", ...at }, text);
  put(
    holder,
    svg(
      "svg",
      { width, height, role: "group", "aria-label": `The decision by ${across.label} and ${up.label}` },
      svg("g", { class: "cells" }, cells(surface, cutoff, box)),
      svg("path", { class: "reach", d: reach }),
      svg("path", { class: "staircase", d: steps.join("") }),
      svg(
        "g",
        { "aria-hidden": true },
        svg("path", { class: "frame", d: box(across.view, up.view) }),
        svg("path", { class: "tick", d: acrossTicks.map(([at]) => `M${x(at)} ${bottom}v4`).join("") }),
        svg("path", { class: "tick", d: upTicks.map(([at]) => `M${left} ${y(at)}h-4`).join("") }),
        acrossTicks.map(([at, text]) => {
          const fitted = across.levels ? cut(text, room) : text;
          return label(fitted, { x: Math.min(x(at), width - (fitted.length * LETTER_WIDTH) / 2), y: bottom + 18 });
        }),
        upTicks.map(([at, text]) => label(text, { x: left - 8, y: y(at) + 4, "text-anchor": "end" })),
        label(cut(titleOf(across), right - left), { class: "title", x: middleX, y: height - 5 }),
        label(cut(titleOf(up), bottom - top), { class: "title", transform: `translate(13 ${middleY}) rotate(-90)` }),
      ),
      way,
      svg("circle", { class: "person", r: 8, ...person }),
      corners(surface.corners, x, y, pointAt, apply),
    ),
  );
  pointAt(null);
}

function cut(text, room) {
  const most = Math.max(Math.floor(room / LETTER_WIDTH), 3);
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** One path for each shade. Neighbours of one shade are joined, since there can be 40,000 cells. */
function cells({ axes: [across, up], probability, accepted }, cutoff, box) {
  const [paths, bar] = [new Map(), cutoff ?? 0.5];
  probability.forEach((column, i) => {
    const shades = column.map((chance, j) => {
      const [palette, distance] = accepted[i][j] ? [YES, (chance - bar) / (1 - bar)] : [NO, (bar - chance) / bar];
      const shade = Math.min(Math.max(Math.floor(distance * palette.length) || 0, 0), palette.length - 1);
      return chance === null ? UNKNOWN : palette[shade];
    });
    let start = 0;
    shades.forEach((shade, j) => {
      if (shade === shades[j + 1]) return;
      paths.set(shade, (paths.get(shade) ?? "") + box(across.edges.slice(i, i + 2), [up.edges[start], up.edges[j + 1]]));
      start = j + 1;
    });
  });
  return [...paths].map(([fill, d]) => svg("path", { fill, d }));
}

/** The cheapest is the one stop for Tab, and the arrow keys go along the staircase. */
function corners(cheapestFirst, x, y, pointAt, apply) {
  const inOrder = cheapestFirst.toSorted((a, b) => a.position[0] - b.position[0] || a.position[1] - b.position[1]);
  const buttons = inOrder.map((corner, at) => {
    const [cx, cy] = [x(corner.position[0]), y(corner.position[1])];
    const [enter, leave, click] = [() => pointAt(corner), () => pointAt(null), () => apply(corner.changes)];
    const keydown = (event) => {
      if (event.key === "Enter" || event.key === " ") click();
      else if (event.key in ARROWS) buttons[at + ARROWS[event.key]]?.focus();
      else return;
      event.preventDefault();
    };
    const tabindex = corner === cheapestFirst[0] ? 0 : -1;
    const events = { pointerenter: enter, focus: enter, pointerleave: leave, blur: leave, click, keydown };
    return svg(
      "g",
      { class: "corner", role: "button", "aria-label": corner.advice, tabindex, ...events },
      svg("circle", { class: "target", cx, cy, r: 13 }),
      svg("circle", { class: "dot", cx, cy, r: 5.5 }),
    );
  });
  return buttons;
}

function caption({ row, corners, axes }) {
  const rough = axes.every(({ exact }) => exact) ? "" : " The shading is sampled.";
  if (corners.length) return `Choose a corner to apply it. Other features stay as they are.${rough}`;
  if (row.status === "already") return `The applicant is on the accepted side.${rough}`;
  return `${row.status === "impossible" ? "These two features cannot bring a yes within the limits." : row.message}${rough}`;
}
