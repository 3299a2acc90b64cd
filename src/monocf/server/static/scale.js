// One axis of the picture: where a value goes, and which values are labelled.

import { capital, isCurrency, typed } from "./words.js";

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 6 });

export const titleOf = ({ label, unit, levels }) => capital(label) + (unit && !levels && !isCurrency(unit) ? ` (${unit})` : "");

/** Values outside the view land on its edge. */
export function scaleOf({ view: [low, high] }, start, end) {
  return (value) => start + (end - start) * Math.min(Math.max((value - low) / (high - low), 0), 1);
}

/** At most about `most` pairs of a value and its label. A count gets no label between two whole numbers. */
export function ticksOf({ view: [low, high], levels, unit, whole }, most) {
  if (levels) return levels.map((level, at) => [at, level]).filter(([at]) => at % Math.ceil(levels.length / most) === 0);
  const power = 10 ** Math.floor(Math.log10(Math.max((high - low) / most, whole ? 1 : 0)));
  const gap = [1, 2, 5, 10].map((times) => times * power).find((size) => (high - low) / size <= most);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, at) => {
    const value = Number(((first + at) * gap).toPrecision(15));
    const digits = gap >= 5000 ? compact.format(Math.abs(value)) : typed(Math.abs(value));
    return [value, `${value < 0 ? "-" : ""}${isCurrency(unit) ? unit : ""}${digits}`];
  });
}
