// Which two features the picture shows, and over what range.

import { byId, html, put } from "./dom.js";
import { Follower } from "./follower.js";
import { drawPlot } from "./plot.js";
import { capital } from "./words.js";

export class Surface {
  #selects = [byId("axis-x"), byId("axis-y")];
  #chosen = false;
  #views = new Map();
  #question = null;
  #drawn = null;

  constructor({ features, cutoff }, apply) {
    Object.assign(this, { features, cutoff, apply });
    byId("surface").hidden = features.length < 2;
    this.follower = new Follower("v1/surface", [byId("surface")], (...given) => this.#show(...given));
    for (const [at, select] of this.#selects.entries()) {
      put(select, features.map(({ label }) => html("option", {}, capital(label))));
      select.onchange = () => {
        const other = this.#selects[1 - at];
        if (other.selectedIndex === select.selectedIndex) other.selectedIndex = this.places[at];
        this.#ask();
      };
    }
    new ResizeObserver(() => this.#draw()).observe(byId("plot"));
  }

  /** The next review is of another applicant. */
  forget() {
    this.follower.forget();
    this.#chosen = false;
    this.#views.clear();
  }

  follow(review, question) {
    if (this.features.length < 2) return;
    this.#question = review && question;
    if (!review) {
      this.follower.forget();
      return this.#show({});
    }
    // Axes are chosen once for an applicant, so that the picture holds still while a slider moves.
    if (!this.#chosen) tellingPair(this.features, review).forEach((place, at) => (this.#selects[at].selectedIndex = place));
    this.#chosen = true;
    this.#ask();
  }

  #ask(isRetry = false) {
    this.places = this.#selects.map((select) => select.selectedIndex);
    const axes = this.places.map((place) => this.features[place].name);
    if (this.#question) this.follower.ask({ ...this.#question, axes, views: Object.fromEntries(this.#views) }, isRetry);
  }

  /** Keep each view for as long as the person and the corners fit in it. Says whether the reply's will do. */
  #keepViews({ axes, corners, staircase }) {
    let willDo = true;
    for (const [at, { name, row, view, levels }] of axes.entries()) {
      if (levels) continue;
      const marks = [row, ...corners.map(({ position }) => position[at])];
      if (marks.some((mark) => mark < view[0] || mark > view[1])) {
        this.#views.delete(name);
        willDo = false;
      } else if (!this.#views.has(name) && !staircase.length) {
        // A picture of one colour says nothing, so look for the staircase over the whole range.
        const { low, high } = this.features.find((feature) => feature.name === name);
        this.#views.set(name, [Math.min(view[0], low ?? Infinity), Math.max(view[1], high ?? -Infinity)]);
        willDo = false;
      } else if (!this.#views.has(name)) {
        this.#views.set(name, view);
      }
    }
    return willDo;
  }

  #show({ reply, error }, isRetry) {
    if (reply && !isRetry && !this.#keepViews(reply)) return this.#ask(true);
    byId("surface-error").textContent = error?.message ?? "";
    byId("plot").inert = false;
    for (const axis of reply?.axes ?? []) axis.whole = Number.isInteger(this.features.find(({ name }) => name === axis.name).step);
    this.#drawn = reply;
    this.#draw();
  }

  #draw() {
    byId("surface").classList.toggle("empty", !this.#drawn);
    if (this.#drawn) drawPlot(byId("plot"), byId("plot-note"), this.#drawn, this.cutoff, this.apply);
    else [byId("plot").textContent, byId("plot-note").textContent] = ["There is nothing to draw.", ""];
  }
}

/** The positions of two features that can show an answer, or else of two that matter. */
function tellingPair(features, { explanation, reasons, values }) {
  const sets = (explanation?.counterfactuals ?? []).map(({ changes }) => Object.keys(changes));
  const wanted = [
    ...(sets.find((names) => names.length === 2) ?? []),
    ...sets.sort((a, b) => a.length - b.length).flat(),
    ...reasons.flatMap((reason) => reason.features),
    ...features.filter(({ change }) => change !== "never").map(({ name }) => name),
    ...features.map(({ name }) => name),
  ];
  const known = [...new Set(wanted)].flatMap((name) => features.filter((feature) => feature.name === name));
  const pair = known.sort((a, b) => (values[a.name] == null) - (values[b.name] == null)).slice(0, 2);
  // Names of categories have more room on the upright axis.
  return pair.sort((a, b) => !!a.levels - !!b.levels).map((feature) => features.indexOf(feature));
}
