// One person's values and limits, as edited on the page. Maps hold them, since a column can have any name.

export class Applicant {
  /** `row` is a table's. Without one, each feature starts in the middle of its range. */
  constructor(schema, row) {
    Object.assign(this, { schema, id: row?.id ?? null, cells: new Map(Object.entries(row?.cells ?? {})) });
    this.limits = new Map();
    if (!row) for (const feature of schema.features) this.set(feature, middle(feature));
    this.original = new Map(this.cells);
  }

  get(feature, cells = this.cells) {
    if (!feature.members.length) return cells.get(feature.name);
    const flags = feature.members.map((member) => cells.get(member));
    if (flags.every((flag) => flag == null)) return null;
    return feature.levels[[...flags, 1].findIndex((flag) => Number(flag) === 1)];
  }

  set(feature, value) {
    if (!feature.members.length) this.cells.set(feature.name, value);
    for (const member of feature.members) this.cells.set(member, value == null ? null : Number(member === value));
  }

  /** `changes` has new values by feature name. */
  apply(changes) {
    for (const feature of this.schema.features) {
      if (Object.hasOwn(changes, feature.name)) this.set(feature, changes[feature.name]);
    }
  }

  /** An option as it stands for this person. */
  limit(feature, option) {
    return this.limits.get(feature.name)?.[option] ?? feature[option];
  }

  /** Null goes back to the explainer's own value. */
  setLimit(feature, option, value) {
    const entries = Object.entries({ ...this.limits.get(feature.name), [option]: value });
    const options = entries.filter(([, given]) => given != null);
    if (options.length) this.limits.set(feature.name, Object.fromEntries(options));
    else this.limits.delete(feature.name);
  }

  get edited() {
    return [...this.cells].some(([name, cell]) => cell !== this.original.get(name));
  }

  /** How the values differ from those on file. A new applicant has none on file. */
  get edits() {
    const pair = (feature) => ({ feature, was: this.get(feature, this.original), now: this.get(feature) });
    return this.id === null ? [] : this.schema.features.map(pair).filter(({ was, now }) => was !== now);
  }

  reset() {
    this.cells = new Map(this.original);
    this.limits.clear();
  }

  question() {
    // A table's derived columns are stale after an edit. Left out, they are worked out again.
    const { edited, schema } = this;
    const cells = [...this.cells].filter(([name]) => !edited || !Object.hasOwn(schema.derived, name));
    return { row: Object.fromEntries(cells), features: Object.fromEntries(this.limits) };
  }
}

function middle({ levels, values, low, high, step }) {
  const choices = values ?? levels;
  if (choices) return choices[(choices.length - 1) >> 1] ?? null;
  return low == null ? null : Number((Math.round((low + high) / 2 / step) * step).toPrecision(15));
}
