// The dialog that names what an action will act on, with its dry run's count. It shows the server's copy of the action.

import { h } from "../lib/dom.js";
import { confirm, dismiss, proposed } from "../lib/tasks.js";
import { form, modal, notice, waiting } from "./controls.js";
import { textField } from "./fields.js";
import { remarks } from "./remarks.js";
import { selectors, titleOf, wordsOf } from "./selectors.js";

let draft = {};

export function confirmation() {
  const task = proposed();
  if (!task) draft = {};
  return modal("confirmation", "Confirm the action", task && content(task), dismiss);
}

function content(task) {
  const { action, phase } = task, { unit, effect } = wordsOf(action);
  const ready = phase === "counted" && (!unit || task.count > 0);
  const title = titleOf(action, ready ? task.count : undefined);
  const final = action.kind === "accept" || action.kind === "discard";
  const notes = phase === "counted" ? remarks(task) : [];
  return form("stack", () => ready && confirm(draft.reason?.trim()),
    h("h2", `${title} in ${action.service}?`),
    h("p.quiet", effect),
    selectors(action),
    h("div.stack", { role: "status" },
      phase === "counting" && waiting("Counting in a dry run…"),
      task.error && notice("bad", task.error),
      phase === "counted" && !ready && notice("warn", `The dry run found no ${unit} to act on.`),
      notes.length > 0 && notice("warn", h("ul", notes.map((note) => h("li", note))))),
    takesReason(action) && textField(draft, "reason", final ? "Reason" : "Reason (optional)", { maxlength: 250, required: final, pattern: final && String.raw`.*\S.*`, spellcheck: "true" }),
    h("div.buttons.end",
      // The focus starts here, so that a second Enter confirms nothing unseen.
      h("button.dismiss", { type: "button", autofocus: true, onclick: dismiss }, "Close"),
      h(`button.confirm.${final ? "danger" : "primary"}`, { "aria-disabled": !ready && "true" }, title)));
}

// Nothing records the reason for a redrive or a release.
const takesReason = ({ kind }) => kind !== "redrive" && kind !== "release";
