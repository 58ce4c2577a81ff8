// A service's dead letters and parked posts. The address holds the filter, so the list and its actions always agree.

import { address, go } from "../lib/address.js";
import { Query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { deadOf } from "../lib/health.js";
import { live, serviceNamed } from "../lib/live.js";
import { forget, isActive, propose, run, taskOf } from "../lib/tasks.js";
import { button, flowLink, form, link, notice, queryResult, tabs, timeAgo } from "../parts/controls.js";
import { anyEdited, bodyButton, bodyOf, closeBodies, isEdited } from "../parts/body.js";
import { choiceField, textField } from "../parts/fields.js";
import { outcomeOf } from "../parts/outcome.js";

// A list has long errors clipped, and a text field holds one line, so a filter takes only an error's start.
const startOf = (error) => [...error.trim().split(/[\r\n]/)[0]].slice(0, 120).join("");

function listView(view, { unit, send, verb, countOf }) {
  const draft = {}, query = new Query();
  let filter = {}, countWhenListed = null;

  const liveCount = () => (serviceNamed(filter.service) && countOf(serviceNamed(filter.service))) ?? null;
  const hasChanged = () => countWhenListed !== null && liveCount() !== null && liveCount() !== countWhenListed;

  const load = () => {
    countWhenListed = liveCount();
    forget("letter/");
    closeBodies();
    query.load(view, filter);
  };
  const loadMore = () => query.load(view, { ...filter, after: query.value.next }, (page) => ({ ...page, items: [...query.value.items, ...page.items] }));
  const apply = () => go(address(view, draft.service, { error: draft.error?.trim(), handler: filter.service === draft.service && filter.handler }));

  // Without a service in the address, it opens the one that has most.
  const choose = () => {
    const [most] = live.services.toSorted((a, b) => (countOf(b) ?? 0) - (countOf(a) ?? 0));
    if (!filter.service && most && !live.counting) location.replace(address(view, most.service));
  };

  function list({ items, total, errors, unverified, next }) {
    const listed = JSON.stringify(filter), taskKey = `all/${view}/${listed}`, busy = isActive(taskOf(taskKey)) || total === 0;
    // An action may end minutes later, when another list is on show or a correction is being typed.
    const reload = () => {
      if (JSON.stringify(filter) !== listed || anyEdited()) return;
      load();
      countWhenListed = null; // the snapshot may be from before the action
    };
    const all = (kind) => () => propose(taskKey, { kind, ...filter }, reload);
    return [
      h("div.buttons.summary",
        h("h2.grow", total > 0 ? `${count(total, unit)} in ${filter.service}` : `No ${unit}s in ${filter.service}`, filter.handler && ` for ${filter.handler}`, filter.error && ` with “${filter.error}”`),
        button("all", `${verb} all…`, all(send), busy), send === "redrive" && button("discard-all", "Discard all…", all("discard"), busy)),
      outcomeOf(taskKey),
      unverified && notice("warn", "The service does not answer, so some of these may have been handled since."),
      errors && h("ul.errors", { "aria-label": "The most common errors" }, errors.map(({ error, count: n }) =>
        h("li", link("a", address(view, filter.service, { handler: filter.handler, error: startOf(error) }), h("strong", number(n)), h("span", error))))),
      h("ul.rows", items.map((item) => row(filter.service, item, send, verb))),
      next && h("div.buttons", button("more", "Show more", loadMore, query.busy), h("span.quiet", `The oldest ${number(items.length)} are shown.`)),
    ];
  }

  return {
    title: "Dead letters",
    section: "dead",
    enter({ name, fields }) {
      filter = { service: name, error: fields.error, handler: fields.handler };
      Object.assign(draft, { service: name, error: fields.error });
      query.clear();
      if (name) load();
      else choose();
    },
    // Only an empty list is renewed unasked, since rows must not move under the pointer.
    refresh() {
      choose();
      countWhenListed ??= liveCount();
      if (query.value?.total === 0 && !query.busy && (hasChanged() || liveCount() > 0 && !filter.error && !filter.handler)) load();
    },
    draw: () => [
      tabs("Kinds", ["Dead letters", address("dead", filter.service), view === "dead"], ["Parked posts", address("parked", filter.service), view === "parked"]),
      h("section.panel.letters", { key: view },
        form("search", apply,
          choiceField(draft, "service", "Service", live.services.map((each) => [each.service, countOf(each) ? `${each.service} (${number(countOf(each))})` : each.service]), { required: true, onchange: apply }),
          textField(draft, "error", "Error contains", { type: "search", placeholder: "Any error" }),
          hasChanged() ? h("button.list.primary", "Changed: list again") : h("button.list", "List")),
        queryResult(query, "Reading…", list)),
    ],
  };
}

// A row stays where it is after an action, with the outcome beneath it, so that no other row slides under the pointer.
function row(service, item, send, verb) {
  const { id, ref, handler, topic, error, redrives, time } = item, taskKey = `letter/${ref ?? id}`, task = taskOf(taskKey);
  const selection = { service, ids: [id], ref, from: ref && time };
  const closed = task?.phase === "done" && task.count > 0 && !task.outcomes?.failed, disabled = isActive(task) || closed;
  return h("li.row.letter", { key: taskKey, class: closed && "closed" },
    h("div.grow",
      h("p.error", error),
      h("p.meta", flowLink(id), h("span.topic", topic), handler && h("span", handler), timeAgo(time), redrives > 0 && h("span", `redriven ${count(redrives, "time")}`))),
    h("div.buttons",
      ref && live.bodies && bodyButton(taskKey, selection),
      button("send", verb, () => run(taskKey, { kind: send, ...selection }), disabled || isEdited(taskKey)),
      ref && button("discard", "Discard…", () => propose(taskKey, { kind: "discard", ...selection }), disabled)),
    bodyOf(taskKey, selection, disabled),
    outcomeOf(taskKey));
}

export const dead = listView("dead", { unit: "dead letter", send: "redrive", verb: "Redrive", countOf: deadOf });
export const parked = listView("parked", { unit: "parked post", send: "release", verb: "Release", countOf: (service) => service.status?.parked });
