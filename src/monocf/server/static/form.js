// A field for each feature: its value, and for one that can change, its lock and its limits.

import { limit, reset, slide, type } from "./actions.js";
import { own } from "./applicant.js";
import { byId, hold, html, put, say, svg } from "./dom.js";
import { limitsInWords, moveInWords } from "./limits.js";
import { memo } from "./memo.js";
import { isChanged } from "./table.js";
import { aboutValues, capital, isCurrency, listed, pieces, shown, typed, wordsFor } from "./words.js";

export function drawForm({ schema, applicant, decision, advice }) {
  byId("form").hidden = !applicant;
  if (!applicant) return;
  byId("reset").ariaDisabled = !isChanged(applicant.work);
  const refused = (outcome, part, { name }) => outcome.error?.faults?.find(({ loc }) => loc[1] === part && loc[2] === name);
  const review = decision.reply ?? decision.earlier;
  build(schema).forEach((view, at) => {
    const field = applicant.fields[at];
    const fault = refused(decision, "row", field.feature);
    view.draw({
      ...field,
      words: limitsInWords(field, own(review?.formulas, field.feature.name)),
      moved: applicant.edits.some(({ feature }) => !feature.in_rows && Object.hasOwn(feature.moves, field.feature.name)) && own(review?.followed, field.feature.name),
      error: field.error ?? (fault && aboutValues(schema, fault.msg)),
      limitError: refused(advice, "features", field.feature) && "These limits leave no value to try, or too many. Bring them nearer to past cases.",
    });
  });
  drawDerived(schema, review?.followed);
}

const build = memo((schema) => {
  const views = schema.features.map((feature, at) => new FieldView(feature, `field-${at}`, movesInWords(schema, feature)));
  const elements = (fixed) => views.filter((x) => (x.feature.change === "never") === fixed).map((x) => x.element);
  put(byId("fields"), elements(false), elements(true).length > 0 && html("h3", {}, "Cannot change"), elements(true));
  return views;
});

function movesInWords({ features }, { moves, in_rows }) {
  const labels = features.filter(({ name }) => Object.hasOwn(moves, name)).map(({ label }) => label);
  return labels.length > 0 && `${in_rows ? "In advice, this" : "This"} moves ${listed(labels)}.`;
}

const drawDerived = memo(({ derived_features }, values) => {
  byId("derived").hidden = !derived_features.length;
  const line = (feature) => [html("dt", {}, capital(feature.label)), html("dd", {}, own(values, feature.name) ?? "–")];
  put(byId("derived-values"), derived_features.map(line));
});

class FieldView {
  #parts = [];

  constructor(feature, id, moves) {
    Object.assign(this, { feature, id });
    const [before, note] = [html("span", { class: "before" }), html("p", { class: "note", id: `${id}-note`, role: "status" })];
    const error = html("p", { class: "error", id: `${id}-error`, role: "alert" });
    const input = this.#control({ id, "aria-label": capital(feature.label) }, feature.levels, feature.in_rows ? "missing" : "0", (entry) => type(feature, entry), ({ entry }) => entry);
    const unit = feature.kind === "number" && feature.unit && feature.times === 1 ? html("span", { class: "unit" }, feature.unit) : null;
    this.#parts.push(({ moved, filed, value, limits, limitError, ...field }) => {
      const isCode = feature.kind === "number" && feature.missing.includes(value);
      say(before, feature.in_rows && value !== filed && (filed !== null || !field.error) && `was ${shown(feature, filed)}`);
      const isNamed = feature.kind === "number" && typeof value === "number" && (wordsFor(feature, value) || feature.times !== 1);
      const notes = [isNamed && `${capital(shown(feature, value))}.`, !isCode && field.note, moved && `Becomes ${moved}.`];
      say(note, notes.filter(Boolean).join(" "));
      note.classList.toggle("doubt", field.isDoubtful || limits.doubts.length > 0);
      say(error, [...new Set([field.error, ...Object.values(limits.faults), limitError])].filter(Boolean).join(" "));
      input.ariaInvalid = Boolean(field.error);
      if (unit) unit.hidden = value === null || isCode;
    });
    const name = pieces(capital(feature.label)).map((piece, at) => [at > 0 && html("wbr", {}), piece]);
    const label = html("div", {}, html("label", { for: id }, name), " ", before);
    const value = html("div", { class: `value ${feature.kind}` }, isCurrency(feature.unit) ? [unit, input] : [input, unit]);
    const movable = feature.change !== "never";
    this.element = html(
      "div",
      { class: "field", role: "group", "aria-label": feature.label },
      html("div", { class: "entry" }, label, value),
      note,
      movable && feature.low !== null && this.#slider(),
      moves && html("p", { class: "note" }, moves),
      movable && html("div", { class: "limits" }, this.#limits(), this.#lock()),
      error,
    );
  }

  draw(field) {
    for (const part of this.#parts) part(field);
  }

  /** A list where there are `levels`, and otherwise a box. `entered` gets a level, null for `empty`, or the box's text. */
  #control(attributes, levels, empty, entered, entryOf) {
    const shared = { ...attributes, "aria-describedby": `${this.id}-note ${this.id}-error` };
    if (!levels) {
      const box = html("input", { ...shared, placeholder: empty, autocomplete: "off", maxlength: 40, input: () => entered(box.value) });
      this.#parts.push((field) => hold(box, typed(entryOf(field))));
      return box;
    }
    const [choices, stranger] = [[...levels, null], html("option", { disabled: "" })];
    const options = choices.map((level) => html("option", {}, level === null ? empty : shown(this.feature, level)));
    const list = html("select", { ...shared, input: () => entered(choices[list.selectedIndex]) }, options, stranger);
    this.#parts.push((field) => {
      const at = choices.indexOf(entryOf(field) ?? null);
      stranger.hidden = at >= 0;
      say(stranger, at < 0 && String(entryOf(field)));
      list.selectedIndex = at < 0 ? choices.length : at;
      list.title = list.selectedOptions[0].text;
    });
    return list;
  }

  #slider() {
    const { label, values, step, low, high } = this.feature;
    const valueAt = (notch) => (values ? values[notch] : Number((notch * step).toPrecision(15)));
    const [min, max] = values ? [0, values.length - 1] : [Math.floor(low / step), Math.ceil(high / step)];
    const input = () => slide(this.feature, valueAt(slider.valueAsNumber));
    const slider = html("input", { type: "range", min, max, "aria-label": `Move ${label}`, input });
    this.#parts.push(({ value }) => {
      slider.ariaValueText = shown(this.feature, value);
      slider.value = typeof value !== "number" ? min : values ? values.findLastIndex((x) => x <= value) : value / step;
    });
    return slider;
  }

  #lock() {
    const click = () => limit(this.feature, "change", button.ariaPressed === "true" ? undefined : "never");
    const icon = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5" }));
    const button = html("button", { class: "lock", "aria-label": `Lock ${this.feature.label}`, click }, icon, "Lock");
    this.#parts.push(({ limits }) => (button.ariaPressed = limits.entries.change === "never"));
    return button;
  }

  #limits() {
    const { feature, id } = this;
    const summary = html(feature.ordered ? "summary" : "p", {});
    this.#parts.push(({ words }) => say(summary, words));
    if (!feature.ordered) return summary;
    const box = (option, label, levels, standing) => {
      const entered = (entry) => limit(feature, option, entry === "" ? undefined : (entry ?? undefined), `${id} ${option}`);
      const control = this.#control({}, levels, standing || "no limit", entered, ({ limits }) => limits.entries[option]);
      this.#parts.push(({ limits, limitError }) => {
        control.ariaInvalid = Boolean(limits.faults[option] || (limitError && option in limits.entries));
        if (control.ariaInvalid === "true") details.open = true;
      });
      return html("label", {}, label, control);
    };
    const end = (option, label) => box(option, label, feature.levels, feature[option] !== null && shown(feature, feature[option]));
    const boxes = [
      feature.change !== "up" && end("min", "Lowest"),
      feature.change !== "down" && end("max", "Highest"),
      box("max_move", feature.unit === "%" ? "Largest move (points)" : "Largest move", null, feature.max_move !== null && moveInWords(feature, feature.max_move)),
    ];
    const details = html("details", {}, summary, html("div", {}, boxes));
    return details;
  }
}

byId("reset").onclick = ({ currentTarget }) => currentTarget.ariaDisabled === "true" || reset();
