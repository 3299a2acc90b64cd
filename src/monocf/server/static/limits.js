// One person's limits on a feature: from what was entered to what the server is told, and in words.

import { howRead, parseNumber, readAmount, unitsOf } from "./numbers.js";
import { amount, counted, listed, shown } from "./words.js";

export const LOCKED = { change: "never" };
const MOST_LISTED = 4;
const VERBS = { up: "Can rise", down: "Can fall", any: "Can change" };

/**
 * `entries` has text as it was typed, or a value, for each option that this person has otherwise than the model.
 * `override` is null where there is no such option. `faults` has a message for each that cannot be read, and `doubts`
 * for each that may have been misread.
 */
export function readLimits(feature, entries) {
  const [given, faults, doubts] = [{}, {}, []];
  for (const [option, entry] of Object.entries(entries)) {
    const read = readOption(feature, option, entry);
    if (read.error) faults[option] = read.error;
    else if (read.value !== null) given[option] = read.value;
    if (read.isDoubtful) doubts.push(read.note);
  }
  const limits = { ...feature, ...given };
  const isCrossed = "min" in given && "max" in given && rank(feature, given.min) > rank(feature, given.max);
  // The server is told a locked feature's other limits too, so that an exception keeps to them.
  if (limits.change === "never") return { override: feature.change === "never" ? null : hasRoom(limits) && !isCrossed ? given : LOCKED, faults: {}, doubts: [] };
  if (isCrossed) faults.min = faults.max = "The lowest value is above the highest.";
  else if (!hasRoom(limits)) return { override: LOCKED, faults, doubts };
  return { override: Object.keys(given).length ? given : null, faults, doubts };
}

function readOption(feature, option, entry) {
  if (typeof entry !== "string") return { value: entry };
  if (option === "max_move") return readMove(feature, entry);
  return feature.kind === "number" && option !== "change" ? readAmount(feature, entry) : { value: entry };
}

/** A percentage is a share of the person's own value, unless the feature is itself in percent: then it is points. */
function readMove(feature, text) {
  if (!text.trim()) return { value: null };
  const { levels, unit } = feature;
  const parsed = parseNumber(text, ...(levels ? ["levels"] : unitsOf(feature)));
  const { value, isPercent, error } = parsed;
  if (error) return { error };
  if (value < 0) return { error: "A move cannot be less than 0." };
  if (levels && (isPercent || !Number.isInteger(value))) return { error: "Give a whole number of levels." };
  return { value: isPercent && unit !== "%" && value > 0 ? `${Number(value.toFixed(6))}%` : value, ...(!isPercent && howRead(feature, parsed)) };
}

const rank = ({ levels }, cell) => (levels ? levels.indexOf(cell) : cell);

function hasRoom(limits) {
  const { min, max, max_move, values, step } = limits;
  if (max_move === 0) return false;
  const [low, high] = [rank(limits, min), rank(limits, max)];
  if (min === null || typeof low !== "number" || typeof high !== "number") return true;
  // The server lists only the values within the model's own limits, and wider ones may let in others.
  return values || !step ? low <= high : Math.ceil(low / step - 1e-9) <= Math.floor(high / step + 1e-9);
}

/** The largest move, so that it cannot be mistaken: a share comes with the amount that it is for this `value`. */
export function moveInWords(feature, move, value, worked) {
  const { levels, affixes, times, missing } = feature;
  const isPercent = affixes.other[1] === "%";
  const size = (x) => (levels ? counted(x, "level") : isPercent ? counted(Number((x * times).toPrecision(6)), "point") : amount(feature, x));
  if (typeof move === "number") return size(move);
  if (!move.trim().endsWith("%")) return worked == null ? move : `${size(worked)} (${move})`;
  const isAmount = typeof value === "number" && !missing.includes(value);
  return `${move} of its value${isAmount ? ` (${size((Math.abs(value) * parseFloat(move)) / 100)})` : ""}`;
}

/** For a number that takes only listed values, such as a term: those that its direction and its ends leave. */
function listedValues({ kind, values, change, min, max }, start) {
  if (kind !== "number" || !values || typeof min === "string" || typeof max === "string") return [];
  const [low, high] = [change === "up" ? start : min, change === "down" ? start : max];
  return values.filter((x) => x !== start && x >= Math.max(low, min) && x <= Math.min(high, max));
}

/** A field's limits, which count from its value on file. `worked` has what those that are formulas come to for this person, once the server has said. */
export function limitsInWords({ feature, value, filed, limits: { entries, override } }, worked = {}) {
  if (override?.change === "never") return `${entries.change === "never" ? "Locked" : "No room to move"}: stays as it is`;
  const limits = { ...feature, ...override };
  const { change, max_move, supply } = limits;
  if (value === null) return supply === null ? "A blank stays blank" : "The blank can be filled in";
  if (feature.missing.includes(value)) return "Missing: stays as it is";
  const start = filed === null || typeof filed !== typeof value || feature.missing.includes(filed) ? value : filed;
  const isCapped = max_move !== null;
  const end = (option, open, capped) => {
    const cell = limits[option];
    const isFormula = !feature.levels && typeof cell === "string";
    if (cell === null || (isCapped && cell === feature[option] && !isFormula)) return null;
    const text = isFormula && worked[option] != null ? `${shown(feature, worked[option])} (${cell})` : shown(feature, cell);
    return `${isCapped ? capped : change === "any" ? open : "to"} ${text}`;
  };
  const choices = listedValues(limits, start).map((x) => shown(feature, x));
  const parts = [
    isCapped && `by up to ${moveInWords(feature, max_move, start, worked.max_move)}${start === value ? "" : ` from ${shown(feature, start)}`}`,
    ...(choices.length > 0 && choices.length <= MOST_LISTED
      ? [`to ${listed(choices, "disjunction")}`]
      : [change !== "up" && end("min", "down to", "not below"), change !== "down" && end("max", "up to", "not above")]),
  ];
  return `${VERBS[change]} ${parts.filter(Boolean).join(", ")}`.trim();
}
