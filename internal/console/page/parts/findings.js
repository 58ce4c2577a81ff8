// What needs a person, the worst first, each with its cause and its actions.

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { age, count, number } from "../lib/format.js";
import { badgeOf } from "../lib/health.js";
import { live, staleCause } from "../lib/live.js";
import { forget, isActive, propose, taskOf } from "../lib/tasks.js";
import { badge, button, flowLink, link, serviceLink, shellCommand } from "./controls.js";
import { outcomeOf } from "./outcome.js";

const firstShown = 8;
let showAll = false;
// actedOn has the findings that were acted on here, and where each stood. It keeps one on show after it is resolved.
const actedOn = new Map();

export function forgetFindings() {
  showAll = false;
  actedOn.clear();
  forget("finding/");
}

const taskKeyOf = ({ kind, service, handler, poster, topic }) => `finding/${JSON.stringify([kind, service, handler, poster, topic])}`;

// findings shows those of one service, or without a name of all.
export function findings(name) {
  const within = ({ service }) => name === undefined || service === name;
  const open = live.findings.filter(within), notes = live.unchecked.filter(within);
  const rows = open.map((finding) => ({ finding, taskKey: taskKeyOf(finding) }));
  for (const [taskKey, { finding, index }] of actedOn) {
    if (taskOf(taskKey) && !rows.some((row) => row.taskKey === taskKey)) rows.splice(index, 0, { finding, taskKey, gone: true });
  }
  return h("section.panel.findings", { "aria-label": "What needs a person" },
    open.length > 0 ? h("h2", `${count(open.length, "thing")} ${open.length === 1 ? "needs" : "need"} a person`) : noFindings(name, notes),
    h("ul.rows", (showAll ? rows : rows.slice(0, firstShown)).map(row)),
    !showAll && rows.length > firstShown && h("div.buttons", button("more", `Show all ${number(rows.length)}`, () => (showAll = true))),
    notes.length > 0 && h("details.unchecked", { open: open.length === 0 }, h("summary", `${count(notes.length, "thing")} cannot be checked`),
      h("ul", notes.map(({ service, what, why }) => h("li", serviceLink(service), `: ${what}, since ${why}`)))));
}

function noFindings(name, notes) {
  const who = name ? `${name} answers` : live.services.length === 1 ? "The service answers" : `All ${live.services.length} services answer`;
  const [tone, title, text] = staleCause() ? ["neutral", "Nothing needed a person when last seen", "That may have changed since."]
    : live.counting ? ["neutral", "Counting dead letters…", `${who}.`]
    : notes.length > 0 ? ["neutral", "Not everything can be checked", "Nothing that could be checked needs a person."]
    : ["good", "Nothing needs a person", `${who}, with no message lost, failing, parked or dead-lettered.`];
  return h(`div.no-findings.${tone}`, h("div", h("h2", title), h("p.quiet", text)));
}

function row({ finding, taskKey, gone }, index) {
  const { service, summary, cause, advice, since, examples = [], fixes } = finding, { tone, label } = badgeOf(finding);
  const act = (action) => {
    actedOn.set(taskKey, { finding, index });
    propose(taskKey, action);
  };
  return h(`li.row.finding.is-${finding.kind}`, { key: taskKey, class: gone && "closed" },
    h("div.grow",
      h("p", gone ? badge("neutral", "No longer reported") : badge(tone, label), " ", serviceLink(service), h("strong", `: ${summary}`), since && !gone && h("span.quiet.since", ` · ${age(since)}`)),
      cause && h("p.error", cause),
      advice && h("p.quiet", advice),
      h("details", h("summary", examples.length > 0 ? "Messages and commands" : "Commands"),
        h("p.ids", examples.map(({ id }) => flowLink(id))), fixes.map(({ command }) => shellCommand(command)))),
    h("div.buttons", fixes.map((fix, i) => fixButton(finding, fix, i === 0 ? ".primary" : "", act, gone || isActive(taskOf(taskKey))))),
    outcomeOf(taskKey));
}

const labels = { repair: "Repair…", accept: "Accept the loss…", redrive: "Redrive all…", release: "Release all…", discard: "Discard all…", pause: "Pause…", resume: "Resume…" };

function fixButton({ kind, service }, { action, run, letters, trace }, emphasis, act, disabled) {
  // The action's kind stands for the fields that are named here. All others go on, and the server refuses any that it would ignore.
  const { type, repair, accept, dry_run, ...selectors } = run ?? letters ?? {};
  if (labels[action]) return button(action + emphasis, labels[action], () => act({ ...selectors, kind: action }), disabled);
  if (action === "list") return link("a.button.list", address(kind, service), "List");
  if (trace) return link("a.button.trace", address("flows", trace), "Trace the oldest");
  return run && link("a.button.check", address(type, service, selectors), "Check in a dry run");
}
