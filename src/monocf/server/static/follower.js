// Keeps one part of the page in step with a stream of edits.

import { call } from "./api.js";

// While a slider moves, the newest question waits for a place and those between are skipped.
const MOST_IN_FLIGHT = 2;

export class Follower {
  #asked = 0;
  #shown = 0;
  #inFlight = 0;
  #waiting = null;

  /** `show` gets `{ reply }` or `{ error }`, and the context that came with the question. */
  constructor(path, regions, show) {
    Object.assign(this, { path, regions, show });
  }

  ask(body, context) {
    this.#waiting = { number: ++this.#asked, body, context };
    this.#next();
  }

  /** Replies that are on their way are about someone else. */
  forget() {
    [this.#shown, this.#waiting] = [this.#asked, null];
    this.#next();
  }

  async #next() {
    for (const region of this.regions) region.ariaBusy = this.#shown < this.#asked;
    if (!this.#waiting || this.#inFlight >= MOST_IN_FLIGHT) return;
    const { number, body, context } = this.#waiting;
    this.#waiting = null;
    this.#inFlight++;
    const outcome = await call(this.path, body).then((reply) => ({ reply }), (error) => ({ error }));
    this.#inFlight--;
    if (number > this.#shown) {
      this.#shown = number;
      this.show(outcome, context);
    }
    this.#next();
  }
}
