// All that the user has chosen or typed. The rest of the page is worked out from this and the server's replies.

const START = {
  source: null, // the open file; null stands for the server's own rows
  row: null, // the key of the applicant on show; null stands for the first in the list who is not accepted
  work: {}, // for each such key, the values and limits that were entered
  find: "",
  filter: "all",
  sort: "file",
};
const MOST_STEPS = 1000;

/** States are never altered, so undoing is going back to an earlier one. */
class Store extends EventTarget {
  state = restored();
  past = [];
  future = [];
  #gesture = null;

  /** Changes in one `gesture`, such as the keys typed into one field, are undone together. */
  change(patch, gesture = null) {
    if (Object.entries(patch).every(([name, value]) => this.state[name] === value)) return;
    if (!this.#continues(gesture)) this.past = [...this.past.slice(-MOST_STEPS), this.state];
    this.future = [];
    this.#become({ ...this.state, ...patch }, gesture);
  }

  /** Notes who came up by default, so that they stay on show if the table gains rows. It is no step to undo. */
  settleOn(row) {
    this.state = { ...this.state, row };
    this.#keep();
  }

  /** The state as it was when a gesture began. */
  before(gesture) {
    return this.#continues(gesture) ? this.past.at(-1) : this.state;
  }

  endGesture() {
    this.#gesture = null;
  }

  undo() {
    this.#step(this.past, this.future);
  }

  redo() {
    this.#step(this.future, this.past);
  }

  #continues(gesture) {
    return gesture !== null && gesture === this.#gesture;
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.state);
    this.#become(from.pop(), null);
  }

  #become(state, gesture) {
    const isOtherFile = state.source !== this.state.source;
    [this.state, this.#gesture] = [state, gesture];
    this.dispatchEvent(new Event("change"));
    if (isOtherFile) keepSource(state.source);
    this.#keep();
  }

  #keep() {
    sessionStorage.setItem("state", JSON.stringify({ ...this.state, source: null }));
  }
}

/** The history outlasts a reload and ends with the tab, as the session's storage does. Only it has room for a file. */
function keepSource(source) {
  try {
    history.replaceState(source, "");
  } catch {
    // Some browsers cannot keep the link to the file on disk. The copy is then never printed from, since it cannot be checked.
    history.replaceState({ ...source, file: null }, "");
  }
}

function restored() {
  return { ...START, ...JSON.parse(sessionStorage.getItem("state")), source: history.state };
}

export const store = new Store();
