// Numbers and times as text. Times are in UTC, and ages go by the server's clock.

import { live, now } from "./live.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const number = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// cappedCount is for the figures of a service's outbox, which it counts only up to a limit.
export const cappedCount = (n) => number(n) + (n >= live.maxCounted ? "+" : "");

export const preciseStamp = (time) => new Date(time).toISOString().replace("T", " ");
export const stamp = (time) => preciseStamp(time).replace(/\.\d+Z$/, "Z");

export function span(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return count(Math.floor(seconds / 86400), "day");
}

export const age = (time) => span(now() - Date.parse(time));
export const ago = (time) => `${age(time)} ago`;
export const until = (time) => `in ${span(Date.parse(time) - now())}`;

// listFirst names the first few of a list of total items.
export function listFirst(items, total = items.length, shown = 3) {
  const named = items.slice(0, shown);
  return named.join(", ") + (total > named.length ? ` and ${number(total - named.length)} more` : "");
}
