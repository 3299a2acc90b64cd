// Numbers as people type them.

import { amount, isCurrency, typed } from "./words.js";

const WITH_POINT = /^(\d*|[1-9]\d{0,2}([, '])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$/;
// Only forms that no reader of decimal points would take for something else.
const WITH_COMMA = /^[1-9]\d{0,2}(([. ])\d{3}(\2\d{3})*,\d+|(\.\d{3}){2,})$/;
const PARTS = /^([-+]?) ?(?:[A-Z]{0,2}(\p{Sc}) ?)?(-?)([\d.,' ]*\d[.,]?) ?(k\b)? ?(.*)$/iu;
const LARGEST = 1e18;

/** Gives `{ value, isPercent, isScaled }` or `{ error }`. The text may repeat the `unit`, and name no other. */
export function parseNumber(text, unit) {
  const tidy = text.normalize("NFC").replace(/\s+/g, " ").replace(/[−–]/g, "-").replace(/’/g, "'").trim().replace(/^\((.*)\)$/, "-$1");
  const [, sign, before, innerSign, digits, thousands, after = ""] = PARTS.exec(tidy) ?? [];
  const currency = before ?? /^\p{Sc}$/u.exec(after)?.[0];
  const singular = (word) => word.toLowerCase().replace(/s$/, "");
  const isKnownSuffix = ["", "%", currency].includes(after) || singular(after) === singular(unit === "%" ? "points" : (unit ?? ""));
  if (!digits || (sign && innerSign) || !isKnownSuffix) return { error: `“${text.trim()}” is not a number.` };
  if (currency && isCurrency(unit) && !unit.endsWith(currency)) return { error: `This amount is in ${unit}, not ${currency}.` };
  const bare = WITH_POINT.test(digits) ? digits.replace(/[, ']/g, "") : WITH_COMMA.test(digits) && digits.replace(/[. ]/g, "").replace(",", ".");
  if (!bare) return { error: `“${text.trim()}” is not clear. Write 1,500 for thousands, and 1.5 for decimals.` };
  const value = Number(`${sign}${innerSign}${bare}e${thousands ? 3 : 0}`) + 0;
  if (Math.abs(value) > LARGEST) return { error: "That number is too large." };
  return { value, isPercent: after === "%", isScaled: Boolean(thousands), mayBeThousands: /^[1-9]\d{0,2}\.\d{3}$/.test(digits) };
}

/** A value of a feature. Gives `{ value, note, isDoubtful }`, the note saying how the text was read, or `{ error }`. */
export function readAmount({ unit, low, high }, text) {
  if (!text.trim()) return { value: null };
  const { value, error, isPercent, isScaled, mayBeThousands } = parseNumber(text, unit);
  if (error) return { error };
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (isPercent && unit !== "%") {
    if (unit) return { error: `This is measured in ${unit}, not in percent.` };
    // Without a unit, only past cases tell a share from a percentage.
    const meant = size <= 2 ? Number((value / 100).toPrecision(15)) : value;
    return { value: meant, note: `Read as ${typed(meant)}.`, isDoubtful: size > 200 };
  }
  if (mayBeThousands && !isScaled && size >= 1000) {
    const other = Math.round(1000 * value);
    return { value, note: `Read as ${amount(value, unit)}. If you mean ${amount(other, unit)}, type ${typed(other)}.`, isDoubtful: true };
  }
  return { value, note: isScaled ? `Read as ${amount(value, unit)}.` : undefined };
}

/** A model answers as firmly about a slip of the finger as about anything else, so say where it has no experience. */
export function farFromCases({ unit, low, high, missing }, value) {
  if (typeof value !== "number" || low === null || missing.includes(value)) return undefined;
  const slack = (high - low) / 4;
  const isFar = value > high + slack || value < (low >= 0 ? Math.max(low - slack, low / 2) : low - slack);
  return isFar ? `Far from past cases, which run from ${amount(low, unit)} to ${amount(high, unit)}.` : undefined;
}
