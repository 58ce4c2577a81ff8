// Buttons, links and the other small pieces that every view uses.

import { address } from "../lib/address.js";
import { h, redraw, rememberFocus } from "../lib/dom.js";
import { ago, preciseStamp } from "../lib/format.js";

// A button that is disabled stays focusable, since the attribute would drop the keyboard's place.
// name is what the style sheets and the tests know it by.
export function button(name, label, action, disabled = false) {
  const onclick = () => {
    if (!disabled) action();
    redraw();
  };
  return h(`button.${name}`, { type: "button", "aria-disabled": disabled && "true", onclick }, label);
}

export function form(name, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
    redraw();
  };
  return h(`form.${name}`, { onsubmit }, children);
}

export const link = (name, href, ...children) => h(name, { href }, children);
export const flowLink = (id) => link("a.code", address("flows", id), id);
export const serviceLink = (name) => link("a.service", address("services", name), name);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const notice = (tone, ...children) => h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : null }, children);
export const timeAgo = (time) => h("time", { datetime: time, title: preciseStamp(time) }, ago(time));
export const shellCommand = (command) => h("code.command", command);
export const waiting = (text) => h("p.waiting", text);

// tabs takes [label, address, isCurrent] for each.
export function tabs(label, ...links) {
  return h("nav.tabs", { "aria-label": label }, links.map(([text, href, current]) => h("a", { href, "aria-current": current && "page" }, text)));
}

export function panel(name, title, ...children) {
  return h(`section.panel.${name}`, { "aria-label": title }, h("h2", title), children);
}

// facts takes [label, value] pairs, and leaves out those with no value.
export function facts(name, pairs) {
  return h(`dl.${name}`, pairs.map(([label, value]) => (value || value === 0) && h("div", h("dt", label), h("dd", value))));
}

// table takes rows as { key, cells }. At a phone's width each row becomes a card, whose cells show their column's name.
export function table(name, columns, rows) {
  return h(`table.${name}`,
    h("thead", h("tr", columns.map((column) => h("th", { scope: "col" }, column)))),
    h("tbody", rows.map(({ key, cells }) => h("tr", { key }, cells.map((cell, i) => h("td", { "data-label": columns[i] }, cell))))));
}

// queryResult shows a Query's error, and its value through view.
export function queryResult(query, asking, view) {
  return h("div.answer", { "aria-busy": query.busy && "true" },
    query.error && notice("bad", query.error, query.value && " What follows is from before."),
    query.value ? view(query.value) : query.busy && waiting(asking));
}

const openers = new Map();

// modal is a dialog that is open while it has content. Closing it gives focus back to what opened it.
export function modal(name, label, content, oncancel) {
  const afterDraw = (dialog) => {
    if (content && !dialog.open) {
      openers.set(dialog, rememberFocus());
      dialog.showModal();
    } else if (!content && openers.has(dialog)) {
      dialog.close();
      openers.get(dialog)();
      openers.delete(dialog);
    }
  };
  return h(`dialog.${name}`, { "aria-label": label, afterDraw, oncancel }, content);
}
