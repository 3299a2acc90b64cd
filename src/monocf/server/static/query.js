// One of the page's questions to the server. A reply counts only for the very question that it answers.

import { readJson, server } from "./server.js";

// While a slider moves, the newest question waits for a place and those between are skipped.
const MOST_IN_FLIGHT = 2;

export class Query {
  #wanted = null;
  #answered = { number: 0 };
  #asked = 0;
  #inFlight = 0;

  /** `arrived` is called after each reply, which `read` makes from the body of the response. */
  constructor(arrived, read = readJson) {
    Object.assign(this, { arrived, read });
  }

  /**
   * Gives `{ reply }` or `{ error }`, and until then `{ pending, earlier }`.
   *
   * A question has a `path`, and a JSON `body` or a `source` file. It is null while it cannot be put yet. `earlier` is
   * the last reply about the same `subject`, which may stand in for a moment so that the page does not flicker.
   */
  ask(question, subject = null) {
    const key = question && JSON.stringify([server.restarts, question.path, question.body, question.source?.opened]);
    const about = subject && JSON.stringify([server.restarts, subject]);
    // After Try again, a question on which the server failed is put once more.
    if (this.#answered.outcome?.error?.isFailure && this.#answered.tries !== server.tries) [this.#answered, this.#wanted] = [{ number: 0 }, null];
    if (key !== this.#wanted?.key) this.#wanted = { key, question, number: ++this.#asked, tries: server.tries };
    this.#wanted.about = about;
    if (key === this.#answered.key) {
      this.#answered = { ...this.#wanted, outcome: this.#answered.outcome };
      this.#wanted.question = null;
      return this.#answered.outcome;
    }
    this.#send();
    const mayStandIn = about && about === this.#answered.about && !server.obstacle;
    return { pending: true, earlier: mayStandIn ? this.#answered.outcome.reply : undefined };
  }

  async #send() {
    const wanted = this.#wanted;
    if (!wanted.question || this.#inFlight >= MOST_IN_FLIGHT) return;
    const { path, body, source } = wanted.question;
    wanted.question = null;
    this.#inFlight++;
    const sent = server.send(path, source?.bytes ?? body).then((content) => this.read(content));
    const outcome = await sent.then((reply) => ({ reply }), (error) => ({ error }));
    this.#inFlight--;
    if (wanted.number > this.#answered.number) this.#answered = { ...wanted, outcome };
    this.arrived();
  }
}
