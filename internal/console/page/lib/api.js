// Calling the console's API, and waiting for the token when it wants one.

import { redraw } from "./dom.js";

// Unreachable is the error of a call that the console's worker did not answer.
export class Unreachable extends Error {}

let tokenEntry = null;

export const needsToken = () => tokenEntry !== null;
export const hasToken = () => sessionStorage.getItem("token") !== null;

export function enterToken(token) {
  sessionStorage.setItem("token", token.trim());
  tokenEntry.resolve();
  tokenEntry = null;
  redraw();
}

// call returns the answer, or throws its error. The default time-out is longer than the server's own.
export async function call(name, request = {}, timeoutMillis = 130_000) {
  const token = sessionStorage.getItem("token");
  let response, text;
  try {
    response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${token ?? ""}` },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeoutMillis),
    });
    text = await response.text();
  } catch (error) {
    throw new Unreachable(error.name === "TimeoutError"
      ? "The console's worker does not answer: it may be frozen, overloaded or cut off."
      : "The console's worker cannot be reached: it may have stopped.");
  }
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) {
      tokenEntry ??= Promise.withResolvers();
      redraw();
      await tokenEntry.promise;
    }
    return call(name, request, timeoutMillis);
  }
  if ([502, 503, 504].includes(response.status)) {
    throw new Unreachable(`The console's worker cannot be reached: a proxy before it answered ${response.status}.`);
  }
  if (!response.ok) throw new Error(text.trim());
  return JSON.parse(text);
}

export const sleep = (millis) => new Promise((wake) => setTimeout(wake, millis));

// Query holds the answer to the latest of a view's questions. An earlier one that answers late is dropped.
export class Query {
  value = null;
  error = null;
  busy = false;
  #latest = null;

  clear() {
    this.value = this.error = this.#latest = null;
    this.busy = false;
  }

  // load keeps the old value on show until the new one, after passing through merge, replaces it.
  async load(name, request, merge = (value) => value) {
    const thisLoad = (this.#latest = {});
    this.busy = true;
    redraw();
    const outcome = await call(name, request).then((value) => ({ value }), (error) => ({ error }));
    if (this.#latest !== thisLoad) return;
    this.busy = false;
    this.error = outcome.error?.message ?? null;
    if (!outcome.error) this.value = merge(outcome.value);
    redraw();
  }
}
