// An action in words: what it is called, and what it selects.

import { count, listFirst, number, preciseStamp } from "../lib/format.js";
import { facts } from "./controls.js";

// Each kind has its verb, the unit that it counts, the word for a unit that is done, and what the person should know.
const kinds = {
  replay: ["Replay", "message", "resent", "A handler that has finished a message does not run again."],
  audit: ["Audit", "message", "checked"],
  repair: ["Repair", "lost message", "repaired", "They are sent to this service alone, in each key's order."],
  accept: ["Accept", "lost message", "accepted", "They are not sent, and are no longer reported as lost."],
  rerun: ["Rerun", "message", "sent for a rerun", "The handler runs again for each, with all its effects. What it posts are new messages."],
  redrive: ["Redrive", "dead letter", "redriven", "They go back to this service alone, under the ids that they had."],
  discard: ["Discard", "dead letter", "discarded", "They are closed without being handled."],
  release: ["Release", "parked post", "sent", "Those that the broker refuses again stay parked."],
  pause: ["Pause", null, null, "Every worker stops starting its messages, until someone resumes it. They wait in Kafka."],
  resume: ["Resume", null, null, "Every worker starts on the messages that have been waiting."],
  erase: ["Erase"],
  prune: ["Prune"],
};

export function wordsOf({ kind }) {
  const [verb, unit, past, effect] = kinds[kind] ?? [kind];
  return { verb, unit, past, effect };
}

// titleOf is such as "Replay 302 messages", or "Pause charge". n may be unknown.
export function titleOf(action, n) {
  const { verb, unit } = wordsOf(action);
  if (action.kind === "pause" || action.kind === "resume") return `${verb} ${action.handler || "all handlers"}`;
  if (!unit || action.kind === "audit") return verb;
  return `${verb} ${n === undefined ? `${unit}s` : count(n, unit)}`;
}

// A time that the server has yet to read is shown as it was typed.
const time = (text) => (/^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(text) && !isNaN(Date.parse(text)) ? preciseStamp(text) : text);

export function selectors(action, ...more) {
  const lists = [action.ids, action.causation_ids].filter(Boolean);
  const ids = (list) => list && listFirst(list, lists.length === 1 ? action.id_count : undefined);
  return facts("selectors", [
    ["Service", action.service],
    ["Handler", action.handler],
    ["Only to", action.for],
    ["Posted by", action.posters?.join(", ")],
    ["Topics", action.topics?.join(", ")],
    ["Message ids", ids(action.ids)],
    ["Causation ids", ids(action.causation_ids)],
    ["Error contains", action.error],
    ["From", !action.ref && time(action.from)], // with a ref it only shortens the search
    ["Until", time(action.to)],
    ["Before", time(action.before)],
    ["Rate", action.rate && `${number(action.rate)} a second`],
    ["Forced", action.force && "Yes"],
    ["Idempotency key", action.new_idempotency_key && "New"],
    ["Body", action.corrected_bytes !== undefined && `Corrected, ${count(action.corrected_bytes, "byte")}`],
    ["Reason", action.reason],
    ...more,
  ]);
}
