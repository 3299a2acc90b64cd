// Calls to the server. A call that meets an obstacle waits until it is gone, and then goes again.

const RETRY_MS = { starting: 500, lost: 3000 };
const OBSTACLES = { 401: "token", 429: "lost", 502: "lost", 503: "starting", 504: "lost" };

/** `faults` are the server's: each has a `msg`, and a `loc` that leads to the part of the request at fault. */
export class Refusal extends Error {
  constructor(faults) {
    super(faults[0].msg);
    this.faults = faults;
  }
}

class Server extends EventTarget {
  /** Null, "token", "starting" or "lost". */
  obstacle = null;
  /** How often the server has come back with another model, cutoff, policy or table. Older replies are void. */
  restarts = 0;
  #revision = null;
  #pause = null;

  get hasToken() {
    return sessionStorage.getItem("token") !== null;
  }

  /** `body` is a file's bytes, an object to send as JSON, or absent. */
  async send(path, body) {
    const isFile = body instanceof ArrayBuffer;
    const request = body && { method: "POST", body: isFile ? body : JSON.stringify(body) };
    for (;;) {
      const token = sessionStorage.getItem("token");
      const headers = {
        ...(body && { "Content-Type": isFile ? "application/octet-stream" : "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      };
      const response = await fetch(path, { ...request, headers }).catch(() => null);
      const content = await response?.blob().catch(() => null);
      const obstacle = content ? (OBSTACLES[response.status] ?? null) : "lost";
      this.#hear(obstacle, response?.headers.get("Monocf-Revision"));
      if (obstacle) await this.#wait(obstacle);
      else if (response.ok) return content;
      else throw await refusalIn(content);
    }
  }

  /** Find out whether it is still the same server. */
  check() {
    return this.send("v1/schema");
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

async function refusalIn(content) {
  const reply = await readJson(content).catch(() => null);
  return new Refusal(reply?.detail ?? [{ loc: [], msg: "The server could not answer this. Its log may say why." }]);
}

export async function readJson(content) {
  // A category can be a code with more digits than a JavaScript number holds.
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;
  return JSON.parse(await content.text(), keepDigits);
}

export const server = new Server();
