// Numbers as people type them.

import { amount, isCurrency, typed } from "./words.js";

const WITH_POINT = /^(\d*|[1-9]\d{0,2}([, '])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$/;
// Only forms that no reader of decimal points would take for something else.
const WITH_COMMA = /^[1-9]\d{0,2}(([. ])\d{3}(\2\d{3})*,\d+|(\.\d{3}){2,})$/;
const PARTS = /^([-+]?) ?(?:[A-Z]{0,2}(\p{Sc}) ?)?(-?)([\d.,' ]*\d[.,]?) ?(k\b)? ?(.*)$/iu;
const LARGEST = 1e18;

/** Gives `{ value, isPercent, isScaled }` or `{ error }`. The text may repeat one of the `units`, and name no other. */
export function parseNumber(text, ...units) {
  const [unit] = units;
  const tidy = text.normalize("NFC").replace(/\s+/g, " ").replace(/[−–]/g, "-").replace(/’/g, "'").trim().replace(/^\((.*)\)$/, "-$1");
  const [, sign, before, innerSign, digits, thousands, after = ""] = PARTS.exec(tidy) ?? [];
  const currency = before ?? /^\p{Sc}$/u.exec(after)?.[0];
  const singular = (word) => word.toLowerCase().replace(/s$/, "");
  const isKnownSuffix = ["", "%", currency].includes(after) || units.some((known) => known && singular(after) === singular(known));
  if (!digits || (sign && innerSign) || !(isKnownSuffix || /^\p{L}{2,}$/u.test(after))) return { error: `“${text.trim()}” is not a number.` };
  if (!isKnownSuffix) return { error: unit ? `This is measured in ${unit}, not in ${after}.` : `This has no unit on record. Type the number alone, without “${after}”.` };
  if (currency && isCurrency(unit) && !unit.endsWith(currency)) return { error: `This amount is in ${unit}, not ${currency}.` };
  const bare = WITH_POINT.test(digits) ? digits.replace(/[, ']/g, "") : WITH_COMMA.test(digits) && digits.replace(/[. ]/g, "").replace(",", ".");
  if (!bare) return { error: `“${text.trim()}” is not clear. Write 1,500 for thousands, and 1.5 for decimals.` };
  const value = Number(`${sign}${innerSign}${bare}e${thousands ? 3 : 0}`) + 0;
  if (Math.abs(value) > LARGEST) return { error: "That number is too large." };
  return { value, isPercent: after === "%", isScaled: Boolean(thousands), mayBeThousands: /^[1-9]\d{0,2}\.\d{3}$/.test(digits) };
}

/** The words that may follow a number: the feature's unit in each of its forms or, if it has none, a word of its label. */
export function unitsOf({ unit, affixes, label }) {
  if (unit === "share") return [null];
  return unit ? [unit, unit === "%" ? "points" : affixes.one[1].trim()] : [null, ...label.split(" ")];
}

/** A value of a feature. Gives `{ value, note, isDoubtful }`, the note saying how the text was read, or `{ error }`. */
export function readAmount(feature, text) {
  if (!text.trim()) return { value: null };
  const { unit, low, high } = feature;
  const parsed = parseNumber(text, ...unitsOf(feature));
  if (parsed.error) return parsed;
  if (!parsed.isPercent || unit === "%") return { value: parsed.value, ...howRead(feature, parsed) };
  if (unit && unit !== "share") return { error: `This is measured in ${unit}, not in percent.` };
  // Without a unit, only past cases tell a share from a percentage.
  const size = Math.max(Math.abs(low), Math.abs(high));
  const meant = unit || size <= 2 ? Number((parsed.value / 100).toPrecision(15)) : parsed.value;
  return { value: meant, note: `Read as ${typed(meant)}.`, isDoubtful: !unit && size > 200 };
}

/** A `note` and `isDoubtful`, for a number that may not have been read as it was meant. */
export function howRead(feature, { value, isScaled, mayBeThousands }) {
  if (mayBeThousands && !isScaled && feature.times === 1 && Math.max(Math.abs(feature.low), Math.abs(feature.high)) >= 1000) {
    const other = Math.round(1000 * value);
    return { note: `Read as ${amount(feature, value)}. If you mean ${amount(feature, other)}, type ${typed(other)}.`, isDoubtful: true };
  }
  return { note: isScaled ? `Read as ${amount(feature, value)}.` : undefined };
}

/** A model answers as firmly about a slip of the finger as about anything else, so say where it has no experience. */
export function farFromCases(feature, value) {
  const { low, high, missing } = feature;
  if (typeof value !== "number" || low === null || missing.includes(value)) return undefined;
  const slack = (high - low) / 4;
  // Half the lowest income is far. Where the lowest debt is next to nothing, no debt at all is not.
  const floor = low < 0 ? low - slack : low > slack / 25 ? Math.max(low - slack, low / 2) : 0;
  return value > high + slack || value < floor ? `Far from past cases, which run from ${amount(feature, low)} to ${amount(feature, high)}.` : undefined;
}
