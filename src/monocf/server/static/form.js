// A field for each feature: its value, and for one that can change, its lock and its limits.

import { byId, html, put, svg } from "./dom.js";
import { capital, isCurrency, numberOrText, shown, typed } from "./words.js";

const VERBS = { up: "Can rise", down: "Can fall", any: "Can change" };

export class Form {
  /** `current` gives the applicant, and `changed` is called after each edit. */
  constructor(schema, current, changed) {
    const fields = schema.features.map((feature, at) => new Field(feature, `field-${at}`, current, changed));
    const elements = (fixed) => fields.filter((x) => (x.feature.change === "never") === fixed).map((x) => x.element);
    this.fields = new Map(fields.map((field) => [field.feature.name, field]));
    put(byId("fields"), elements(false), elements(true).length > 0 && html("h3", {}, "Cannot change"), elements(true));
  }

  refresh() {
    for (const field of this.fields.values()) field.refresh();
  }

  /** Show a refusal beside the field that it names, and say whether there is one. */
  blame(refusal) {
    const [, part, name] = refusal?.loc ?? [];
    for (const [own, field] of this.fields) field.blame(own === name ? refusal.message : "", part === "features");
    return this.fields.has(name);
  }
}

class Field {
  #updates = [];

  constructor(feature, id, current, changed) {
    Object.assign(this, { feature, id, current, changed });
    this.error = html("p", { class: "error", id: `${id}-error`, role: "alert" });
    const write = (value) => current().set(feature, value);
    this.input = this.#control({ id }, "missing", () => current().get(feature), write);
    const unit = feature.kind === "number" && feature.unit && html("span", { class: "unit" }, feature.unit);
    const parts = isCurrency(feature.unit) ? [unit, this.input] : [this.input, unit];
    const before = html("span", { class: "before" });
    this.#updates.push((applicant) => {
      const was = applicant.get(feature, applicant.original);
      const differs = applicant.id !== null && was !== applicant.get(feature);
      before.textContent = differs ? `was ${shown(feature, was)}` : "";
    });
    const label = html("div", {}, html("label", { for: id }, capital(feature.label)), " ", before);
    const movable = feature.change !== "never";
    this.element = html(
      "div",
      { class: "field", role: "group", "aria-label": feature.label },
      html("div", { class: "entry" }, label, html("div", { class: `value ${feature.kind}` }, parts)),
      movable && feature.low != null && this.#slider(write),
      movable && html("div", { class: "limits" }, this.#limits(), this.#lock()),
      this.error,
    );
  }

  /** `source` is the control being edited, whose text is left as it is. */
  refresh(source) {
    for (const update of this.#updates) update(this.current(), source);
  }

  blame(message, isLimit) {
    const { name, label } = this.feature;
    const text = [" ", ":"].some((next) => message.startsWith(name + next)) ? capital(label) + message.slice(name.length) : message;
    if (this.error.textContent !== text) this.error.textContent = text;
    this.input.ariaInvalid = message !== "" && !isLimit;
    if (message && isLimit && this.details) this.details.open = true;
  }

  #edited(source) {
    this.refresh(source);
    this.changed();
  }

  /** A box for a number or a list for a category. Empty means null. */
  #control(attributes, empty, read, write, { levels } = this.feature) {
    const shared = { ...attributes, "aria-describedby": this.error.id };
    const control = levels
      ? html("select", shared, [...levels, empty].map((level) => html("option", {}, String(level))))
      : html("input", { ...shared, placeholder: empty, autocomplete: "off", maxlength: 40 });
    control.addEventListener("input", () => {
      write(levels ? (levels[control.selectedIndex] ?? null) : control.value.trim() ? numberOrText(control.value.trim()) : null);
      this.#edited(control);
    });
    this.#updates.push((_, source) => {
      if (source === control) return;
      if (levels) control.selectedIndex = read() == null ? levels.length : levels.indexOf(read());
      else control.value = typed(read());
    });
    return control;
  }

  #slider(write) {
    const { label, values, step, low, high } = this.feature;
    const valueAt = (notch) => (values ? values[notch] : Number((notch * step).toPrecision(15)));
    const [min, max] = values ? [0, values.length - 1] : [Math.floor(low / step), Math.ceil(high / step)];
    const slider = html("input", { type: "range", min, max, "aria-label": `Move ${label}` });
    slider.addEventListener("input", () => {
      write(valueAt(slider.valueAsNumber));
      this.#edited();
    });
    this.#updates.push((applicant) => {
      const value = applicant.get(this.feature);
      slider.ariaValueText = shown(this.feature, value);
      if (typeof value === "number") slider.value = values ? values.findLastIndex((x) => x <= value) : value / step;
    });
    return slider;
  }

  #lock() {
    const { feature, current } = this;
    const isLocked = () => current().limit(feature, "change") === "never";
    const click = () => {
      current().setLimit(feature, "change", isLocked() ? null : "never");
      this.#edited();
    };
    const icon = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5" }));
    const button = html("button", { class: "lock", "aria-label": `Lock ${feature.label}`, click }, icon, "Lock");
    this.#updates.push(() => (button.ariaPressed = isLocked()));
    return button;
  }

  #limits() {
    const { feature, current } = this;
    const summary = html(feature.ordered ? "summary" : "p", {});
    this.#updates.push((applicant) => (summary.textContent = limitsInWords(feature, applicant)));
    if (!feature.ordered) return summary;
    const box = (option, label, kind) => {
      const read = () => current().limits.get(feature.name)?.[option];
      const write = (value) => current().setLimit(feature, option, value);
      return html("label", {}, label, this.#control({}, typed(feature[option]) || "no limit", read, write, kind));
    };
    const boxes = [
      feature.change !== "up" && box("min", "Lowest"),
      feature.change !== "down" && box("max", "Highest"),
      box("max_move", "Largest move", {}),
    ];
    this.details = html("details", {}, summary, html("div", {}, boxes));
    return this.details;
  }
}

function limitsInWords(feature, applicant) {
  const [change, move, min, max] = ["change", "max_move", "min", "max"].map((x) => applicant.limit(feature, x));
  if (change === "never") return "Locked: stays as it is";
  const amount = feature.levels ? `${move} ${move === 1 ? "level" : "levels"}` : shown(feature, move);
  const parts = [
    move != null && `by up to ${amount}`,
    change !== "up" && min != null && (move == null || min !== feature.min) && `${move == null ? "down to" : "not below"} ${shown(feature, min)}`,
    change !== "down" && max != null && (move == null || max !== feature.max) && `${move == null ? "up to" : "not above"} ${shown(feature, max)}`,
  ];
  return `${VERBS[change]} ${parts.filter(Boolean).join(", ")}`;
}
