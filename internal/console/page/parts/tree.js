// A flow as a tree, with its stalls marked.

import { h } from "../lib/dom.js";
import { capital, count, preciseStamp, until } from "../lib/format.js";
import { isActive, propose, taskOf } from "../lib/tasks.js";
import { badge, button, notice, shellCommand } from "./controls.js";
import { outcomeOf } from "./outcome.js";

export const stallsOf = (hops = []) => hops.flatMap((hop) => [...(hop.stops ?? []).filter((stop) => stop.stalled), ...stallsOf(hop.children)]);

// tree calls onEnd when a remedy has run.
export const tree = (flow, onEnd) => h("ol.tree", flow.roots.map((hop, i) => branch(hop, `flow/${i}`, onEnd)));

function branch(hop, path, onEnd) {
  const { post, handlings = [], stops = [], children = [] } = hop, taskKey = `${path}/${hop.id}`;
  const state = stops.some((stop) => stop.stalled) ? "stalled" : handlings.length ? "handled" : "end";
  return h(`li.${state}`, { key: taskKey },
    h("div.hop",
      h("div.title", h("strong", post?.type || "Message"), hop.topic && h("span.topic", hop.topic), h("code.quiet", hop.source ? `${hop.id} from ${hop.source}` : hop.id)),
      post && fact(post.scheduled_at ?? post.time, `${post.parent ? "Posted" : "Deposited"} by ${post.service}, ${deliveryText(post)}`),
      handlings.map(handled),
      stops.map((stop) => (stop.stalled ? stall(stop, taskKey, onEnd) : stop.kind === "gone" ? notice("warn", stop.detail) : h("p.quiet", stop.detail))),
      outcomeOf(taskKey)),
    children.length > 0 && h("ol", children.map((child) => branch(child, path, onEnd))));
}

const fact = (time, text) => h("p.fact", h("span", text), h("time.code.quiet", preciseStamp(time)));

function deliveryText(post) {
  return [
    post.scheduled_at && `due at ${preciseStamp(post.time)}${post.waiting ? ` (${until(post.time)})` : ""}`,
    post.sent ? "sent" : "not sent",
    post.resends && `resent ${count(post.resends, "time")}`,
    post.pending && `${count(post.pending, "replay")} pending`,
  ].filter(Boolean).join(", ");
}

function handled({ status, service, handler, time, failures, posted }) {
  const verb = { done: "Handled", dead: "Dead-lettered", claimed: "Claimed", released: "Released" }[status] ?? capital(status);
  return fact(time, `${verb} by ${service}/${handler}${failures ? `, after ${count(failures, "failure")}` : ""}${posted ? `, with ${count(posted, "post")}` : ""}`);
}

function stall({ kind, detail, remedy }, taskKey, onEnd) {
  const resume = () => propose(taskKey, { kind: remedy.action, service: remedy.service, ids: [remedy.id], ref: remedy.ref, for: remedy.for }, onEnd);
  return h("div.stall",
    h("p", badge("bad", capital(kind)), " ", h("span.error", detail)),
    remedy && h("div.buttons", shellCommand(remedy.command), button("primary.resume", "Resume…", resume, isActive(taskOf(taskKey)))));
}
