// One service: its findings, history, handlers, outbox and workers.

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { age, cappedCount, number, stamp, until } from "../lib/format.js";
import { serviceNamed } from "../lib/live.js";
import { forget, propose } from "../lib/tasks.js";
import { charts, lagText } from "../parts/charts.js";
import { badge, button, facts, link, notice, panel, table, timeAgo } from "../parts/controls.js";
import { findings, forgetFindings } from "../parts/findings.js";
import { onceLoaded } from "../parts/frame.js";
import { outcomeOf } from "../parts/outcome.js";

let name;

export const service = {
  section: "services",
  enter(at) {
    name = at.name;
    forgetFindings();
    forget("handlers");
  },
  draw: onceLoaded(() => {
    const known = serviceNamed(name);
    if (!known) return notice("warn", "No service of this name has been heard from in the last half hour.");
    const { profile, status } = known;
    return [findings(name), charts(name), status && [handlers(profile, status), h("div.pair", outbox(known), workers(status))]];
  }),
};

function handlers(profile, status) {
  const pauses = status.pauses ?? [], allPaused = pauses.some((pause) => !pause.handler);
  const toggle = (paused, handler, label) =>
    button(paused ? "resume" : "pause", `${paused ? "Resume" : "Pause"}${label}…`, () => propose("handlers", { kind: paused ? "resume" : "pause", service: name, handler }));
  const row = ([handler, topic]) => {
    const paused = pauses.some((pause) => pause.handler === handler), failing = status.failing?.find((each) => each.handler === handler);
    const state = paused || allPaused ? badge("warn", "Paused") : failing ? badge("bad", `${number(failing.failing + failing.paused)} failing`) : badge("good", "Running");
    return {
      key: handler,
      cells: [h("strong", handler), h("span.topic", topic), lagText(status.lag_unknown ? null : status.lag?.[topic] ?? 0), state,
        h("div.buttons.end", !allPaused && toggle(paused, handler, ""), link("a.button", address("rerun", name, { handler }), "Rerun"))],
    };
  };
  const rows = Object.entries(profile?.handlers ?? {}).map(row);
  const none = profile?.topics?.length ? `It reads ${profile.topics.join(", ")}, and its release is too old to name its handlers.` : "It has no handlers.";
  return panel("handlers", "Handlers",
    rows.length > 0 ? table("handlers", ["Handler", "Topic", "Lag", "State", ""], rows) : h("p.quiet", none),
    status.lag_unknown && notice("warn", `The lag is unknown: ${status.lag_unknown}`),
    h("div.buttons",
      rows.length > 0 && toggle(allPaused, undefined, " all"),
      link("a.button", address("audit", name), "Audit"), link("a.button", address("dead", name), "Dead letters")),
    outcomeOf("handlers"));
}

function outbox({ status }) {
  return panel("outbox", "Outbox and timers",
    facts("selectors", [
      ["Posts to", status.outputs?.join(", ")],
      ["Unsent", cappedCount(status.outstanding) + (status.oldest_unsent ? `, the oldest for ${age(status.oldest_unsent)}` : "")],
      ["Parked", cappedCount(status.parked)],
      ["Timers", cappedCount(status.timers)],
      ["Next timer", status.next_timer && `${stamp(status.next_timer)}, ${until(status.next_timer)}`],
    ]),
    h("div.buttons", link("a.button", address("replay", name), "Replay"), link("a.button", address("parked", name), "Parked posts")));
}

function workers(status) {
  const row = (worker) => ({ key: worker.id, cells: [[worker.host, " ", worker.id === status.leader && badge("neutral", "Leader")], worker.pid, timeAgo(worker.since)] });
  return panel("workers", "Workers",
    table("workers", ["Host", "Process", "Started"], (status.workers ?? []).map(row)),
    status.truncated && h("p.quiet", "It has more workers, jobs or findings than are shown."));
}
