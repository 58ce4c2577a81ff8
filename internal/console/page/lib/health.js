// What the snapshot says of one service, as the map and the lists show it.

import { sum } from "./format.js";
import { live } from "./live.js";

// The tone and the label of each kind of finding.
const kinds = {
  lost: ["bad", "Lost"],
  silent: ["bad", "Silent"],
  failing: ["bad", "Failing"],
  dead: ["bad", "Dead letters"],
  parked: ["bad", "Parked"],
  unsent: ["bad", "Unsent"],
  paused: ["warn", "Paused"],
};

export function badgeOf({ kind }) {
  const [tone, label] = kinds[kind] ?? ["warn", "Unknown"];
  return { tone, label };
}

const findingsOf = (name) => live.findings.filter(({ service }) => service === name);

// deadOf counts a service's open dead letters, or is null if that is not known.
export function deadOf({ service, status }) {
  const unknown = !status || live.counting || live.unchecked.some((note) => note.service === service && note.kind === "dead");
  return unknown ? null : findingsOf(service).find(({ kind }) => kind === "dead")?.count ?? 0;
}

export function healthOf({ service, status }) {
  const [worst] = findingsOf(service), dead = deadOf({ service, status });
  const isChecked = dead !== null && !live.unchecked.some((note) => note.service === service);
  return {
    ...(worst ? badgeOf(worst) : isChecked ? { tone: "good", label: "Healthy" } : { tone: "neutral", label: "Answering" }),
    lag: status && !status.lag_unknown ? sum(Object.values(status.lag ?? {})) : null,
    rate: live.history?.services[service]?.rate.at(-1) ?? null,
    lost: sum((status?.losses ?? []).map((loss) => loss.count)),
    dead,
  };
}
