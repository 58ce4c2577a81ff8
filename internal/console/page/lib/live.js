// The latest snapshot of the services, how old it is, and the server's clock.

import { call, sleep } from "./api.js";
import { redraw } from "./dom.js";

export const live = { services: [], findings: [], unchecked: [], counting: false, history: null, taken: null, bodies: false, maxCounted: Infinity };

let refreshMillis = 5000, version = 0, problem = null;
// The browser's own clock may be wrong, so it only measures the time since the last answer.
let answer = { serverTime: Date.now(), monotonic: performance.now(), wall: Date.now() };

// The monotonic clock may stand still while the machine sleeps.
export const now = () => answer.serverTime + Math.max(performance.now() - answer.monotonic, Date.now() - answer.wall);

export const serviceNamed = (name) => live.services.find(({ service }) => service === name);

// staleCause says why the snapshot cannot be trusted, or is null.
export function staleCause() {
  const overdue = live.taken && now() - Date.parse(live.taken) > 2 * refreshMillis;
  return problem ?? (overdue ? "The console is waiting for the services' answers." : null);
}

// watch keeps live up to date while the tab is visible, and calls onSnapshot for each new snapshot.
export async function watch(onSnapshot) {
  setInterval(() => document.hidden || redraw(), 1000); // ages go on
  document.addEventListener("visibilitychange", redraw);
  for (;;) {
    if (!document.hidden) await refresh(onSnapshot);
    await sleep(document.hidden || !live.taken || live.counting || !problem && staleCause() ? 250 : refreshMillis / 5);
  }
}

async function refresh(onSnapshot) {
  try {
    const overview = await call("overview", { version }, refreshMillis);
    answer = { serverTime: Date.parse(overview.now), monotonic: performance.now(), wall: Date.now() };
    refreshMillis = overview.refresh_millis;
    problem = overview.problem ?? null;
    Object.assign(live, { bodies: overview.bodies, maxCounted: overview.max_counted });
    if (overview.snapshot) {
      version = overview.version;
      Object.assign(live, { unchecked: [] }, overview.snapshot);
      onSnapshot();
    }
  } catch (error) {
    problem = error.message;
  }
  redraw();
}
