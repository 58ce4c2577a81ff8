// Finding a flow, by any of its message ids or by a key.

import { address, go } from "../lib/address.js";
import { Query, sleep } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, listFirst, preciseStamp } from "../lib/format.js";
import { forget } from "../lib/tasks.js";
import { flowLink, form, notice, queryResult, table, tabs } from "../parts/controls.js";
import { textField } from "../parts/fields.js";
import { stallsOf, tree } from "../parts/tree.js";

// searchView fills its field only when the address changes, and never when an answer comes.
function searchView(view, { label, hint, verb, load, show }) {
  const draft = {}, query = new Query();
  let asked = "";
  return {
    title: "Flows",
    section: "flows",
    enter({ name }) {
      if (name !== asked) {
        query.clear();
        forget("flow/");
      }
      draft.text = asked = name;
      if (name) load(query, name);
    },
    draw: () => [
      tabs("Search by", ["By message id", "#flows", view === "flows"], ["By key", "#keys", view === "keys"]),
      h(`section.panel.${view}`, { key: view },
        form("search", () => go(address(view, draft.text.trim())),
          textField(draft, "text", label, { placeholder: hint, required: true, class: "code" }), h("button.primary", verb)),
        queryResult(query, "Asking every service…", (value) => show(value, query, () => asked))),
    ],
  };
}

export const flows = searchView("flows", {
  label: "Message id", hint: "Any message id of the flow", verb: "Trace",
  load: (query, id) => query.load("trace", { id }),
  show: (flow, query, asked) => [
    verdict(flow),
    flow.silent && notice("warn", `No answer from ${listFirst(flow.silent)}, whose part may be missing.`),
    flow.truncated && notice("warn", "The flow has more messages than are shown."),
    tree(flow, (task) => retrace(query, asked, task)),
  ],
});

const isPartial = ({ silent, truncated }) => Boolean(silent || truncated);

function verdict(flow) {
  const { roots, asked } = flow;
  const stalls = stallsOf(roots).length;
  if (roots.length === 0) return h("p.verdict", `This id is known to none of ${listFirst(asked, asked.length, 10)}.`);
  if (stalls > 0) return h("p.verdict.bad", `The flow has stalled in ${count(stalls, "place")}.`);
  return isPartial(flow) ? h("p.verdict.warn", "Only part of the flow could be checked.") : h("p.verdict.good", "No stall was found.");
}

// These stalls end by themselves once a resent message has made its way.
const transientStalls = ["missed", "behind", "claimed", "unsent"], retraces = 10;

async function retrace(query, asked, task) {
  const id = asked();
  for (let i = 1; i <= retraces && asked() === id; i++) {
    await query.load("trace", { id });
    if (!task.count || !stallsOf(query.value?.roots).some(({ kind }) => transientStalls.includes(kind))) return;
    await sleep(300 * i);
  }
}

export const keys = searchView("keys", {
  label: "Record key", hint: "Such as an order number", verb: "Search",
  load: (query, key) => query.load("key", { key }),
  show: ({ flows: found, unsearched = {}, more }) => [
    h("p.verdict", found.length === 0 ? "No message with this key was found." : found.length === 1 ? "1 flow." : `${found.length} flows, the newest first.`),
    Object.entries(unsearched).map(([service, why]) => notice("warn", `${service} was not searched: ${why}.`)),
    more && notice("warn", "The key has older flows too, which the command line can list."),
    found.length > 0 && table("matches", ["Flow", "Topic", "Began", "State"], found.map(match)),
  ],
});

function match(flow) {
  const { id, roots } = flow;
  const [root] = roots, [stall] = stallsOf(roots), began = root?.post?.scheduled_at ?? root?.post?.time ?? root?.handlings?.[0].time;
  return {
    key: id,
    cells: [flowLink(root?.id ?? id), root?.topic && h("span.topic", root.topic), began && h("time.code", preciseStamp(began)),
      stall ? h("span.bad.toned", `Stalled: ${stall.detail}`) : isPartial(flow) ? h("span.warn.toned", "Only partly checked") : "No stall"],
  };
}
