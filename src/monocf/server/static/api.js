// Calls to the server. They wait for a token, or for the server to start, where that is what is missing.

import { byId } from "./dom.js";

export class Refusal extends Error {
  constructor(message, loc = []) {
    super(message);
    this.loc = loc;
  }
}

export async function send(path, body, type = "application/octet-stream") {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = { ...(body && { "Content-Type": type }), ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
      throw new Refusal("The server did not answer. Check that monocf serve is still running.");
    });
    if (response.ok) return response;
    const fault = (await response.json().catch(() => null))?.detail?.[0];
    if (response.status === 401) {
      await signIn(token !== null);
    } else if (response.status === 503 && fault) {
      byId("waiting").textContent = fault.msg;
      await new Promise((resolve) => setTimeout(resolve, 500));
    } else {
      throw new Refusal(fault?.msg ?? `The server failed with status ${response.status}.`, fault?.loc);
    }
  }
}

export async function call(path, body) {
  const response = await (body instanceof Blob ? send(path, body) : send(path, JSON.stringify(body), "application/json"));
  // A category can be a code with more digits than a JavaScript number holds.
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;
  return JSON.parse(await response.text(), keepDigits);
}

let signingIn = null;

function signIn(wasRefused) {
  signingIn ??= new Promise((resolve) => {
    const [form, input] = [byId("sign-in"), byId("token")];
    byId("token-error").textContent = wasRefused ? "That token was not accepted." : "";
    form.hidden = false;
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", input.value.trim());
      [input.value, form.hidden, signingIn] = ["", true, null];
      resolve();
    };
  });
  return signingIn;
}
