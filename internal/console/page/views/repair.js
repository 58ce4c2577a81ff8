// The forms of the three jobs: audit, replay and rerun.

import { address } from "../lib/address.js";
import { h, redraw } from "../lib/dom.js";
import { count, listFirst, preciseStamp } from "../lib/format.js";
import { serviceNamed } from "../lib/live.js";
import { forget, isActive, propose, run, taskOf } from "../lib/tasks.js";
import { badge, button, flowLink, form, tabs } from "../parts/controls.js";
import { checkField, choiceField, lines, linesField, rateField, serviceChoices, textField, windowFields, windowOf, words } from "../parts/fields.js";
import { outcomeOf } from "../parts/outcome.js";
import { selectors } from "../parts/selectors.js";

// jobView makes the view of one kind of job. Its draft outlasts a visit to another view. A new link
// starts it afresh, since what was typed for another job would narrow or widen this one.
function jobView(kind, { about, fields, label, submit, after }, defaults = {}) {
  let draft = { ...defaults }, lastLink = null, wasActive = false;
  return {
    title: "Repair",
    section: "audit",
    enter({ name, fields: given }) {
      if (!name) return;
      if (location.hash !== lastLink) draft = { ...defaults };
      lastLink = location.hash;
      Object.assign(draft, given, { service: name });
    },
    draw() {
      const task = taskOf(kind);
      // A job that begins is brought into view, since the form may fill the screen.
      const scrollToNewJob = (element) => {
        if (isActive(task) && !wasActive) element.scrollIntoView({ block: "nearest" });
        wasActive = isActive(task);
      };
      return [
        tabs("Kinds of job", ...["Audit", "Replay", "Rerun"].map((text) => [text, address(text.toLowerCase()), text.toLowerCase() === kind])),
        h(`section.panel.${kind}`, { key: kind }, h("p.quiet", about),
          form("grid", () => submit(draft), fields(draft), h("div.buttons.wide", h("button.primary.submit", { "aria-disabled": isActive(task) && "true" }, label))),
          outcomeOf(kind), task && [h("div.ran", { afterDraw: scrollToNewJob }, selectors(task.action)), after?.(task)]),
      ];
    },
  };
}

const serviceField = (draft, label, props) => choiceField(draft, "service", label, serviceChoices(), { required: true, ...props });

// A handler belongs to the service that it was chosen for.
function clearHandler(draft) {
  draft.handler = "";
  redraw();
}

export const audit = jobView("audit", {
  about: "Compares what other services sent with what this one's inbox has, and names the messages that never arrived. It sends nothing.",
  label: "Audit",
  fields: (draft) => [
    serviceField(draft, "Service that reads them"),
    textField(draft, "topics", "Topics", { placeholder: "All that it reads" }),
    windowFields(draft, "Posted", true),
    textField(draft, "posters", "Posted by", { placeholder: "Every service" }),
    rateField(draft),
    checkField(draft, "force", "Also expect what was posted before it first read the topic. A repair then includes accepted losses and compacted topics"),
  ],
  submit(draft) {
    if (!isActive(taskOf("audit"))) forget("audit/");
    run("audit", { kind: "audit", service: draft.service, topics: words(draft.topics), posters: words(draft.posters), force: draft.force, ...windowOf(draft) });
  },
  after: (task) => !isActive(task) && h("ul.rows", task.result?.audit?.losses?.map((loss) => lossRow(task.action, loss))),
}, { from: "1h" });

function lossRow(audited, { poster, topic, count: n, from, to, first_ids }) {
  const taskKey = `audit/${poster}/${topic}`;
  const act = (kind) => () => propose(taskKey, { ...audited, kind, posters: [poster], topics: [topic], from, to });
  return h("li.row", { key: taskKey },
    h("div.grow",
      h("p", badge("bad", "Lost"), " ", h("strong", `${count(n, "message")} from ${poster} on ${topic}`)),
      h("p.quiet", `Posted from ${preciseStamp(from)} until ${preciseStamp(to)}`),
      h("p.ids", first_ids?.slice(0, 3).map(flowLink))),
    h("div.buttons", button("primary.repair", "Repair…", act("repair")), button("accept", "Accept the loss…", act("accept"))),
    outcomeOf(taskKey));
}

export const replay = jobView("replay", {
  about: "Resends stored messages. A reader that has handled one runs nothing, so the flow walks on to the step that never happened. A message must match all that you fill in.",
  label: "Count and confirm…",
  fields: (draft) => [
    serviceField(draft, "Service that posted them"),
    textField(draft, "topics", "Topics", { placeholder: listFirst(serviceNamed(draft.service)?.status?.outputs ?? []) || "All" }),
    windowFields(draft, "Posted", false),
    linesField(draft, "causations", "Causation ids, one a line"),
    linesField(draft, "messages", "Message ids"),
    choiceField(draft, "for", "Send to", [["", "Every reader of the topic"], ...serviceChoices().map(([name]) => [name, `Only ${name}`])]),
    rateField(draft),
    checkField(draft, "force", "Also resend to compacted topics, and what is older than the retention"),
  ],
  submit: (draft) => propose("replay", {
    kind: "replay", service: draft.service, for: draft.for, force: draft.force,
    topics: words(draft.topics), ids: words(draft.messages), causation_ids: lines(draft.causations), ...windowOf(draft),
  }),
});

export const rerun = jobView("rerun", {
  about: "Runs one handler again for messages that it has finished, as after a bad deploy. Give a window, ids, or both.",
  label: "Count and confirm…",
  fields: (draft) => [
    serviceField(draft, "Service", { onchange: () => clearHandler(draft) }),
    choiceField(draft, "handler", "Handler", Object.keys(serviceNamed(draft.service)?.profile?.handlers ?? {}).map((name) => [name, name]), { required: true }),
    windowFields(draft, "Finished", false),
    linesField(draft, "ids", "Message ids, one a line"),
    rateField(draft),
    checkField(draft, "newKey", "Give each run a new idempotency key"),
  ],
  submit: (draft) => propose("rerun", {
    kind: "rerun", service: draft.service, handler: draft.handler, ids: lines(draft.ids), new_idempotency_key: draft.newKey, ...windowOf(draft),
  }),
});
