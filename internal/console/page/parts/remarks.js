// What a result has to say beside its count: what it left out, and why.

import { count, listFirst, number } from "../lib/format.js";

const spaced = (reason) => reason.replaceAll("_", " ");

const uncheckedText = ({ poster, topic, why, count: n }) =>
  `${n ? count(n, "message") : "Messages"}${poster ? ` from ${poster}` : ""}${topic ? ` on ${topic}` : ""} cannot be checked: ${why}.`;

export function remarks({ result, summary }) {
  const { scheduled, ...leftOut } = result?.left_out ?? {};
  const unmatched = result?.unmatched_ids ?? summary?.unmatched_ids;
  return [
    result?.state !== "cancelled" && result?.cause,
    scheduled && `${count(scheduled, "timer")} will be sent when due.`,
    ...Object.entries(leftOut).map(([reason, n]) => `${number(n)} left out: ${spaced(reason)}.`),
    result?.unavailable_topics && `These topics are missing, or may not be written to: ${listFirst(result.unavailable_topics)}.`,
    result?.unknown_causations && `Nothing is stored under ${count(result.unknown_causations, "causation id")}.`,
    unmatched && `These ids matched nothing: ${listFirst(unmatched)}.`,
    result?.shared_causations && `${count(result.shared_causations, "causation id")} matched several different messages, and selected the posts of them all: ${listFirst(result.shared_causation_ids ?? [])}.`,
    ...(result?.audit?.unchecked ?? []).map(uncheckedText),
    ...(result?.audit?.losses ?? []).map((loss) => loss.repair_error && `The repair on ${loss.topic} failed: ${loss.repair_error}`),
    summary?.looping && `${number(summary.looping)} held back, having failed after every earlier redrive.`,
  ].filter(Boolean);
}

export const notLostText = (notLost = {}) => Object.entries(notLost).map(([reason, n]) => `${number(n)} ${spaced(reason)}`);
