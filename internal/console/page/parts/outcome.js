// How far a task has got, and how it ended, in the unit that was confirmed.

import { h, redraw } from "../lib/dom.js";
import { capital, count, number } from "../lib/format.js";
import { cancel, isActive, proposeAgain, taskOf } from "../lib/tasks.js";
import { button, flowLink } from "./controls.js";
import { notLostText, remarks } from "./remarks.js";
import { wordsOf } from "./selectors.js";

const failedStates = ["failed", "refused", "expired"];

// outcomeOf is there even while it is empty, so that a screen reader announces what comes.
export function outcomeOf(taskKey) {
  const task = taskOf(taskKey);
  const heldBack = task?.summary?.looping > 0 && !isActive(task);
  return h("div.outcome-region", { role: "status" }, task && outcome(task,
    heldBack && button("anyway", "Redrive anyway…", () => proposeAgain(taskKey, { force: true })),
    task.grew && button("again", "Count again…", () => proposeAgain(taskKey))));
}

export function outcome(task, ...more) {
  const notes = remarks(task), failures = task.outcomes?.failures ?? [];
  return h(`div.outcome.${toneOf(task, notes)}`, { "data-phase": task.phase },
    h("div.buttons", h("p.grow", h("strong", headline(task)), " ", outcomesText(task)), cancelButton(task), more),
    isActive(task) && task.phase !== "waiting" && progress(task),
    task.error && h("p", task.error),
    cancels.get(task.id)?.error && h("p", `The cancel failed: ${cancels.get(task.id).error}`),
    notes.length + failures.length > 0 && h("ul",
      failures.map(({ id, error }) => h("li", task.outcomes.failed > 1 && [flowLink(id), ": "], h("span.error", error))),
      notes.map((note) => h("li", note))));
}

function toneOf(task, notes) {
  const { phase, result, outcomes, action } = task;
  if (phase === "failed" || outcomes?.failed || failedStates.includes(result?.state)) return "bad";
  if (isActive(task)) return phase === "waiting" ? "warn" : "neutral";
  if (result?.audit?.missing > 0 && action.kind !== "accept" && !result.dry_run) return "bad";
  const differs = wordsOf(action).unit && action.kind !== "audit" && (task.count === 0 || task.count !== (task.confirmed ?? task.count));
  return notes.length > 0 || differs || outcomes?.waiting || result?.state === "cancelled" ? "warn" : "good";
}

function headline(task) {
  const { action, phase, result, confirmed } = task, { verb, unit, past } = wordsOf(action);
  if (phase === "waiting") {
    return task.cancelled
      ? `Cancel sent. ${action.service} reads it together with the job when a worker starts.`
      : `Waiting for ${action.service}, which does not answer. It runs this if a worker starts within the hour.`;
  }
  if (phase === "recounting") return "Checking that no more match than were confirmed…";
  if (result?.dry_run && isActive(task)) return "Counting…";
  if (task.grew) return "Nothing was done.";
  if (phase === "failed" && !task.count) return `${verb} failed.`;
  const ended = result?.state === "cancelled" || task.cancelled && phase === "done" && !result ? "Cancelled. "
    : failedStates.includes(result?.state) ? `${capital(result.state)}. ` : "";
  if (result?.removed) return ended + removedText(result.removed);
  if (!unit) return ended || (isActive(task) ? "Working…" : `${verb} done.`);
  if (action.kind === "audit") return ended + auditText(task);
  const done = confirmed === undefined ? count(task.count ?? 0, unit) : `${number(task.count ?? 0)} of ${count(confirmed, unit)}`;
  if (isActive(task) && confirmed === undefined && !task.count) return "Sending…";
  return `${ended}${done} ${past}.`;
}

function removedText({ posts, states, entries }) {
  const parts = [count(posts, "post"), states && count(states, "state")].filter(Boolean);
  return `${parts.join(", ")} and ${number(entries)} inbox ${entries === 1 ? "entry" : "entries"} removed.`;
}

function auditText({ result }) {
  if (!result?.audit) return `${count(result?.scanned ?? 0, "message")} checked.`;
  const { received, missing, accepted, not_lost } = result.audit;
  const parts = [`${number(received)} received`, `${number(missing)} missing`, accepted && `${number(accepted)} accepted as lost`, ...notLostText(not_lost)];
  return `${count(result.scanned, "message")} checked: ${parts.filter(Boolean).join(", ")}.`;
}

// outcomesText says what became of the messages that were sent back.
function outcomesText({ outcomes, phase, action }) {
  if (!outcomes) return null;
  const parts = [
    outcomes.handled && `${number(outcomes.handled)} handled`,
    outcomes.failed && `${number(outcomes.failed)} ${action.kind === "release" ? "refused" : "failed"} again`,
    outcomes.waiting && `${number(outcomes.waiting)} ${phase === "following" ? "on the way" : "not finished when the console stopped watching"}`,
  ].filter(Boolean);
  return parts.length > 0 && `${parts.join(", ")}.`;
}

// A job that someone else started has no confirmed count, so its bar shows how much it has looked at.
function progress({ count: done = 0, confirmed, result, outcomes, phase }) {
  const [value, max] = phase === "recounting" ? []
    : phase === "following" ? [done - (outcomes?.waiting ?? done), done]
    : confirmed ? [done, confirmed] : [result?.scanned, result?.total];
  return h("progress", { "aria-label": "Progress", ...(max > 0 && { value, max }) });
}

// cancels has the cancels that this page sent, by task.
const cancels = new Map();

function cancelButton(task) {
  const { kind, ref } = task.action;
  const isBrief = kind === "pause" || kind === "resume" || ref;
  if (!task.id || !["recounting", "running", "waiting"].includes(task.phase) || isBrief || task.cancelled && task.phase === "waiting") return null;
  const asked = cancels.has(task.id) && !cancels.get(task.id).error;
  return button("cancel", asked ? "Cancelling…" : "Cancel", () => {
    cancels.set(task.id, {});
    cancel(task).catch((error) => cancels.set(task.id, { error: error.message })).finally(redraw);
  }, asked);
}
