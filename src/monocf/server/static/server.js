// Calls to the server. A call that meets an obstacle waits until it is gone, and then goes again.

const RETRY_MS = { starting: 500, lost: 3000 };
// The server gives up on any request after 20 s, and on an upload after 30 s. It describes itself at once.
const PATIENCE_MS = { usual: 55_000, check: 6000 };
const OBSTACLES = { 401: "token", 429: "lost", 502: "lost", 503: "starting", 504: "lost" };

/** `faults` are the server's: each has a `msg`, and a `loc` that leads to the part of the request at fault. `isFailure`
 * says that the fault is the server's own. */
export class Refusal extends Error {
  constructor(faults, isFailure = false) {
    super(faults[0].msg);
    Object.assign(this, { faults, isFailure });
  }
}

class Server extends EventTarget {
  /** Null, "token", "starting" or "lost". */
  obstacle = null;
  /** How often the server has come back with another model, cutoff, policy or table. Older replies are void. */
  restarts = 0;
  /** How often Try again was pressed. */
  tries = 0;
  #revision = null;
  #checking = null;
  #pause = null;
  #round = new AbortController();

  get hasToken() {
    return sessionStorage.getItem("token") !== null;
  }

  /** `body` is a file's bytes, an object to send as JSON, or absent. */
  async send(path, body, patience = PATIENCE_MS.usual) {
    const isFile = body instanceof ArrayBuffer;
    const request = body && { method: "POST", body: isFile ? body : JSON.stringify(body) };
    for (;;) {
      const token = sessionStorage.getItem("token");
      const headers = {
        ...(body && { "Content-Type": isFile ? "application/octet-stream" : "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      };
      const { signal } = this.#round;
      const response = await fetch(path, { ...request, headers, signal: AbortSignal.any([AbortSignal.timeout(patience), signal]) }).catch(() => null);
      const content = await response?.blob().catch(() => null);
      if (!content && signal.aborted) continue;
      const obstacle = content ? (OBSTACLES[response.status] ?? null) : "lost";
      this.#hear(obstacle, response?.headers.get("Monocf-Revision"));
      if (obstacle) await this.#wait(obstacle);
      else if (response.ok) return content;
      else throw await refusalIn(content, response.status >= 500);
    }
  }

  /** Find out whether it is still the same server. */
  check() {
    this.#checking ??= this.send("v1/schema", undefined, PATIENCE_MS.check).finally(() => (this.#checking = null));
    return this.#checking;
  }

  /** Calls that hang are dropped and made again, and so are those on which the server failed. */
  tryAgain() {
    this.tries++;
    this.#round.abort();
    this.#round = new AbortController();
    this.retry();
    this.dispatchEvent(new Event("change"));
  }

  retry() {
    this.#pause?.resolve();
    this.#pause = null;
  }

  signIn(token) {
    sessionStorage.setItem("token", token);
    this.#hear(null);
    this.retry();
  }

  #hear(obstacle, revision) {
    const isRestart = Boolean(revision && this.#revision && revision !== this.#revision);
    this.#revision = revision ?? this.#revision;
    if (!isRestart && obstacle === this.obstacle) return;
    this.restarts += isRestart;
    this.obstacle = obstacle;
    this.dispatchEvent(new Event("change"));
  }

  #wait(obstacle) {
    if (obstacle in RETRY_MS) setTimeout(() => this.retry(), RETRY_MS[obstacle]);
    this.#pause ??= Promise.withResolvers();
    return this.#pause.promise;
  }
}

async function refusalIn(content, isFailure) {
  const reply = await readJson(content).catch(() => null);
  return new Refusal(reply?.detail ?? [{ loc: [], msg: "The server could not answer this. Its log may say why." }], isFailure);
}

export async function readJson(content) {
  // A category can be a code with more digits than a JavaScript number holds.
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;
  return JSON.parse(await content.text(), keepDigits);
}

export const server = new Server();
