// The picture: the decision over two features, with the person, the staircase and its corners.

import { apply } from "./actions.js";
import { layOut } from "./axes.js";
import { byId, firstClick, put, say, svg } from "./dom.js";

// From near the cutoff to far from it.
const YES = ["#e1f3ee", "#cdeae2", "#b7e0d5", "#a0d5c7", "#88c9b9"];
const NO = ["#fdf4ea", "#fbe9d8", "#f7ddc4", "#f3d0b0", "#eec29b"];
const UNKNOWN = "#eceff1";
const ARROWS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 };
const AXIS_HEIGHT = 56;

/** `ends` has the `at_least` and `at_most` of this person's score, and `cap` is the most changes that an answer may make. */
export function drawPlot(holder, note, schema, surface, ends, cap) {
  const isWhole = ({ name }) => Number.isInteger(schema.features.find((feature) => feature.name === name).step);
  const axes = surface.axes.map((axis) => ({ ...axis, isWhole: isWhole(axis) }));
  const [across, up] = axes;
  const { x, y, width, height, elements } = layOut(axes, holder.clientWidth, parseFloat(getComputedStyle(holder).minHeight) - AXIS_HEIGHT);
  const box = ([x0, x1], [y0, y1]) => `M${x(x0)} ${y(y0)}H${x(x1)}V${y(y1)}H${x(x0)}Z`;
  // A box with no area would be drawn there and back, and its dashes would fill each other's gaps.
  const [[x0, x1], [y0, y1]] = [across.allowed, up.allowed];
  const cross = `M${x(x0)} ${y(up.row)}H${x(x1)}M${x(across.row)} ${y(y0)}V${y(y1)}`;
  const reach = x0 === x1 || y0 === y1 || cap === 1 ? cross : box(across.allowed, up.allowed);
  const inView = (line) => axes.every(({ view }, at) => line[1][at] > view[0] && line[0][at] < view[1]);
  const steps = surface.staircase.filter(inView).map(([[x0, y0], [x1, y1]]) => `M${x(x0)} ${y(y0)}L${x(x1)} ${y(y1)}`);
  const person = { cx: x(across.row), cy: y(up.row) };
  const way = svg("line", { class: "way", x1: person.cx, y1: person.cy });

  function pointAt(corner) {
    const [toX, toY] = corner?.position ?? [across.row, up.row];
    way.setAttribute("x2", x(toX));
    way.setAttribute("y2", y(toY));
    say(note, corner ? `${corner.advice}.` : caption(surface));
  }

  put(
    holder,
    svg(
      "svg",
      { width, height, role: "group", "aria-label": `The decision by ${across.label} and ${up.label}` },
      svg("g", { class: "cells" }, cells(surface, shading(schema.scores ?? [0, 1], ends), box)),
      svg("path", { class: "reach", d: reach }),
      svg("path", { class: "staircase", d: steps.join("") }),
      svg("g", { "aria-hidden": true }, elements),
      way,
      svg("circle", { class: "person", r: 8, ...person }),
      corners(surface.corners, x, y, pointAt),
    ),
  );
  pointAt(null);
}

/** A cell's colour, from its verdict and from how far its score is from the cutoff within the `range` of scores. */
function shading(range, { at_least, at_most }) {
  const [low, high] = [at_least ?? (at_most === null ? 0.5 : -Infinity), at_most ?? Infinity];
  const clearance = (score) => Math.min(score - low, high - score);
  const clearances = [...range, (low + high) / 2].filter(Number.isFinite).map(clearance);
  return (score, isAccepted) => {
    const [palette, furthest] = isAccepted ? [YES, Math.max(...clearances)] : [NO, Math.min(...clearances)];
    const shade = Math.floor((palette.length * clearance(score)) / furthest) || 0;
    return score === null ? UNKNOWN : palette[Math.min(Math.max(shade, 0), palette.length - 1)];
  };
}

/** One path for each shade. Neighbours of one shade are joined, since there can be 40,000 cells. */
function cells({ axes: [across, up], probability, accepted }, shadeOf, box) {
  const paths = new Map();
  probability.forEach((column, i) => {
    const shades = column.map((score, j) => shadeOf(score, accepted[i][j]));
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
function corners(cheapestFirst, x, y, pointAt) {
  const inOrder = cheapestFirst.toSorted((a, b) => a.position[0] - b.position[0] || a.position[1] - b.position[1]);
  const centres = inOrder.map(({ position }) => ({ cx: x(position[0]), cy: y(position[1]) }));

  function highlight(at) {
    buttons.forEach((button, other) => button.classList.toggle("near", other === at));
    pointAt(inOrder[at]);
  }

  function take(at) {
    byId("surface").focus({ preventScroll: true });
    apply(inOrder[at]);
  }

  // Corners in a crowd overlap, so the pointer means the nearest and not the one that lies on top.
  function nearest({ clientX, clientY }) {
    const { left, top } = group.ownerSVGElement.getBoundingClientRect();
    const distances = centres.map(({ cx, cy }) => Math.hypot(left + cx - clientX, top + cy - clientY));
    return distances.indexOf(Math.min(...distances));
  }

  const buttons = inOrder.map((corner, at) => {
    const keydown = (event) => {
      if (event.key === "Enter" || event.key === " ") take(at);
      else if (event.key in ARROWS) buttons[at + ARROWS[event.key]]?.focus();
      else return;
      event.preventDefault();
    };
    // A click that comes from a screen reader has no pointer behind it.
    const click = firstClick((event) => take(event.detail ? nearest(event) : at));
    const events = { focus: () => highlight(at), blur: () => highlight(), keydown, click };
    return svg(
      "g",
      { class: "corner", role: "button", "aria-label": corner.advice, tabindex: corner === cheapestFirst[0] ? 0 : -1, ...events },
      svg("circle", { class: "target", r: 13, ...centres[at] }),
      svg("circle", { class: "dot", r: 5.5, ...centres[at] }),
    );
  });
  const pointer = { pointermove: (event) => highlight(nearest(event)), pointerleave: () => highlight(), mousedown: (event) => event.preventDefault() };
  const group = svg("g", pointer, buttons);
  return group;
}

function caption({ row, corners, axes }) {
  const rough = axes.every(({ exact }) => exact) ? "" : " The shading is sampled.";
  if (corners.length) return `Choose a corner to apply it. Other features stay as they are.${rough}`;
  if (row.status === "already") return `The applicant is on the accepted side.${rough}`;
  if (row.status === "timeout") return `The time ran out before a corner was found.${rough}`;
  return `${row.status === "impossible" ? "No change in these two features can be advised within the limits." : row.message}${rough}`;
}
