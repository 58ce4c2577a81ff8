// Starting actions, and following them to their end. The server keeps each as a task: it fixes the selectors, counts
// them in a dry run, and on confirmation runs exactly that, once. A view finds its task again by a key of its own choice.

import { call, sleep, Unreachable } from "./api.js";
import { redraw } from "./dom.js";

// An entry has a key, the action as it was asked for, onEnd, and the task as the server last gave it.
const entries = new Map();
let proposal = null;

export const taskOf = (key) => entries.get(key)?.task;
export const isActive = (task) => Boolean(task) && !["done", "failed", "counted"].includes(task.phase);
export const proposed = () => proposal?.task;

export function forget(prefix) {
  for (const key of entries.keys()) {
    if (key.startsWith(prefix)) entries.delete(key);
  }
  redraw();
}

// propose opens the confirmation for an action. onEnd is called once a confirmed action has ended.
export function propose(key, action, onEnd) {
  if (proposal || isActive(taskOf(key))) return;
  proposal = { key, action, onEnd, task: { action, phase: "counting" } };
  follow(proposal, "propose", action);
}

// proposeAgain keeps the window that the server fixed, so that later traffic stays out.
export function proposeAgain(key, changes) {
  const { action, task, onEnd } = entries.get(key);
  propose(key, { ...action, from: task.action.from, to: task.action.to, ...changes }, onEnd);
}

export function dismiss() {
  if (proposal) {
    proposal.dismissed = true;
    proposal = null;
    redraw();
  }
}

export function confirm(reason) {
  if (proposal?.task.phase !== "counted") return;
  const entry = proposal, { id, action, count } = entry.task;
  proposal = null;
  entry.task = { id, action, phase: "running", count: 0, confirmed: count };
  begin(entry, "confirm", { id, reason });
}

// run is for an action that needs no confirmation: an audit, or sending one listed message back.
export function run(key, action, onEnd) {
  if (!isActive(taskOf(key))) begin({ key, action, onEnd, task: { action, phase: "running" } }, "run", action);
}

async function begin(entry, name, request) {
  entries.set(entry.key, entry);
  await follow(entry, name, request);
  entry.onEnd?.(entry.task);
}

export const cancel = ({ id, action }) => call("cancel", { id, service: action.service });

async function follow(entry, name, request) {
  redraw();
  try {
    entry.task = await call(name, request);
    for (let pause = 50; isActive(entry.task); pause = Math.min(1.5 * pause, 1000)) {
      redraw();
      if (entry.dismissed) return await cancel(entry.task); // nobody waits for this dry run
      await sleep(pause);
      entry.task = await call("task", { id: entry.task.id }, 10_000).catch((error) => {
        if (error instanceof Unreachable) return entry.task; // it goes on, and the banner says what is wrong
        throw error;
      });
    }
  } catch (error) {
    const warning = error instanceof Unreachable && name !== "propose" ? " The action may have begun: look under Jobs before you repeat it." : "";
    entry.task = { ...entry.task, phase: "failed", error: error.message + warning };
  }
  redraw();
}
