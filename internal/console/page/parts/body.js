// Reading a dead letter whole, and correcting its body. The server refuses both unless its settings allow bodies.

import { Query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { propose } from "../lib/tasks.js";
import { button, facts, queryResult } from "./controls.js";
import { linesField } from "./fields.js";

const opened = new Map();

export const closeBodies = () => opened.clear();

export function isEdited(taskKey) {
  const { query, draft } = opened.get(taskKey) ?? {};
  return Boolean(query?.value) && draft.body !== query.value.body.text;
}

export const anyEdited = () => [...opened.keys()].some(isEdited);

export function bodyButton(taskKey, { service, ref, from }) {
  return button("read", opened.has(taskKey) ? "Hide" : "Read", () => {
    if (opened.delete(taskKey)) return;
    const query = new Query(), draft = {};
    opened.set(taskKey, { query, draft });
    query.load("letter", { service, ref, from }, (letter) => {
      draft.body = letter.body.text;
      return letter;
    });
  });
}

export function bodyOf(taskKey, selection, disabled) {
  const { query, draft } = opened.get(taskKey) ?? {};
  return query && h("div.body", queryResult(query, "Reading…", ({ key, headers, body }) => [
    facts("selectors.code", [["Key", key], ...headers.map(({ name, value }) => [name, value || " "])]),
    linesField(draft, "body", body.encoding === "base64" ? "Body, in Base64 since it is not plain text" : "Body", { rows: Math.min(16, body.text.split("\n").length + 3) }),
    h("div.buttons", button("primary.correct", "Redrive with this body…",
      () => propose(taskKey, { kind: "redrive", ...selection, body: { ...body, text: draft.body } }), disabled || !isEdited(taskKey))),
  ]));
}
