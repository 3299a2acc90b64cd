// Values as the server's own sentences write them, and back.

const grouped = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 21 });

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const counted = (count, noun) => `${grouped.format(count)} ${noun}${count === 1 ? "" : "s"}`;

export const typed = (cell) => (typeof cell === "number" ? grouped.format(cell) : String(cell ?? ""));

export const isCurrency = (unit) => /\p{Sc}$/u.test(unit ?? "");

export function shown(feature, cell) {
  if (cell == null) return "missing";
  if (feature.kind === "category" || typeof cell !== "number") return String(cell);
  const { unit } = feature;
  if (isCurrency(unit)) return `${cell < 0 ? "-" : ""}${unit}${typed(Math.abs(cell))}`;
  return typed(cell) + (!unit ? "" : unit === "%" ? unit : ` ${unit}`);
}

/** It takes more digits where rounding would make a probability seem to equal the cutoff, or to cross it. */
export function percent(probability, cutoff) {
  const rounded = (value, digits) => Number((100 * value).toFixed(digits));
  const digits = cutoff === undefined ? null : [1, 2, 3, 4].find((count) => rounded(probability, count) !== rounded(cutoff, count));
  return `${digits ? (100 * probability).toFixed(digits) : rounded(probability, 4)}%`;
}

/** A number where the text is plainly one. Other text is left for the server to read or refuse. */
export function numberOrText(text) {
  const isNumber = /^-?(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?$/.test(text) && /\d/.test(text);
  return isNumber ? Number(text.replaceAll(",", "")) : text;
}
