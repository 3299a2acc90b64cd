// Values in the words that the server gives for them, and its messages in the page's terms.

const exact = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 21 });
const rounded = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4, maximumFractionDigits: 2, roundingPriority: "morePrecision" });
const READING_OPTIONS = {
  separator: "Separator",
  decimal: "Decimal mark",
  encoding: "Encoding",
  "header-row": "Header row",
  "column-names": "Column names",
  sheet: "Sheet",
};

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A line may end after a space, an underscore or a slash, and before a capital inside a name such as NetFraction. */
export const pieces = (text) => text.split(/(?<=[ _/])|(?<=[a-z])(?=[A-Z])/);

export const counted = (count, noun) => `${exact.format(count)} ${noun}${count === 1 ? "" : "s"}`;

export const listed = (phrases, type) => new Intl.ListFormat("en-GB", { type }).format(phrases);

/** Twelve digits leave out the noise of arithmetic, as in 0.30000000000000004. */
export const typed = (cell) =>
  typeof cell === "number" ? exact.format(Number.isInteger(cell) ? cell : cell.toPrecision(12)) : String(cell ?? "");

export const isCurrency = (unit) => /\p{Sc}$/u.test(unit ?? "");

/** A number in a feature's unit. */
export function amount({ times, affixes, unit }, value) {
  const size = Math.abs(value * times);
  const [before, after] = affixes[size === 1 ? "one" : "other"];
  const digits = isCurrency(unit) ? rounded.format(size).replace(/\.\d$/, "$&0") : rounded.format(size);
  return `${value < 0 ? "-" : ""}${before}${digits}${after}`;
}

export const wordsFor = ({ words }, cell) => words.find(([named]) => named === cell)?.[1];

export function shown(feature, cell) {
  if (cell == null) return "missing";
  return wordsFor(feature, cell) ?? (feature.kind === "number" && typeof cell === "number" ? amount(feature, cell) : String(cell));
}

export const costText = (cost) => (cost >= 0.001 ? cost.toFixed(3) : cost.toPrecision(1));

export const scoreName = (schema) => (schema.scores ? "Score" : "Probability");

/** A probability or a score. It takes more digits where rounding would make it seem to equal a cutoff, or to cross it. */
export function scoreText(schema, { score, probability }, { at_least, at_most }) {
  const value = score ?? probability;
  const write = (x, more) =>
    schema.scores ? exact.format(x.toPrecision(Math.max(6, Math.abs(x).toFixed().length) + more)) : x.toFixed(3 + more);
  const isClear = (more) => [at_least, at_most].every((end) => end === null || end === value || write(end, more) !== write(value, more));
  return write(value, [0, 1, 2, 3, 4, 5].find(isClear) ?? 9);
}

/** A message about a file, with the fields of the reading options in place of the command line's flags. */
export function aboutFile(message) {
  const flag = new RegExp(`(?:(pass|add) )?--(${Object.keys(READING_OPTIONS).join("|")})( \\d+| point| comma| a,b,c| cp1252)?`, "gi");
  const field = (_, verb, name, value) =>
    `${!verb ? "" : /^[A-Z]/.test(verb) ? "Set " : "set "}“${READING_OPTIONS[name]}”${value ? ` set to${value}` : ""}`;
  return message
    .replace(flag, field)
    .replace(/(set “[^”]+”) set to/gi, "$1 to")
    .replace("Pass its encoding, such as", "Try")
    .replace(", or use `monocf explain`", "");
}

/** A message about values, with labels in place of the names of columns. */
export function aboutValues(schema, message) {
  const opens = ({ name }) => [`${name} `, `'${name}' `].find((opening) => message.startsWith(opening));
  const feature = schema.features.filter(opens).sort((a, b) => b.name.length - a.name.length)[0];
  const text = feature ? `${capital(feature.label)} ${message.slice(opens(feature).length)}` : message;
  return text.replaceAll("the case base", "past cases");
}
