// What is around every view: the navigation, the age of the data, and the request for the token.

import { enterToken, hasToken, needsToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { age, capital, number, sum } from "../lib/format.js";
import { badgeOf, deadOf } from "../lib/health.js";
import { live, staleCause } from "../lib/live.js";
import { badge, button, form, modal, notice, waiting } from "./controls.js";
import { textField } from "./fields.js";

export function header(section) {
  const dead = sum(live.services.map((service) => deadOf(service) ?? 0));
  const running = sum(live.services.map(({ status }) => status?.jobs?.length ?? 0));
  const item = (view, label, n, tone) =>
    h("a", { href: `#${view}`, "aria-current": view === section && "page" }, label, n > 0 && badge(tone, number(n)));
  return h("header",
    button("skip", "Skip to the content", () => document.querySelector("h1").focus()),
    h("a.brand", { href: "#overview", tabindex: "-1" }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Reprise"),
    h("nav", { "aria-label": "Views" },
      item("overview", "Overview", live.findings.length, live.findings[0] && badgeOf(live.findings[0]).tone),
      item("services", "Services"), item("flows", "Flows"), item("dead", "Dead letters", dead, "bad"),
      item("audit", "Repair"), item("jobs", "Jobs", running, "neutral")),
    h("span.freshness", { class: staleCause() ? "bad" : live.taken ? "good" : "neutral" }, staleCause() ? "Not live" : live.taken ? "Live" : "Connecting"));
}

export function staleBanner() {
  const cause = staleCause();
  return cause && h("div.banner",
    live.taken && h("strong", `What you see is ${age(live.taken)} old. `), h("span", { role: "alert" }, capital(cause)));
}

// onceLoaded wraps the draw of a view that has nothing to show before the first snapshot.
export const onceLoaded = (draw) => () => (live.taken ? draw() : !staleCause() && waiting("Asking the services…"));

const draft = {};

export function signIn() {
  const submit = () => {
    enterToken(draft.token);
    draft.token = "";
  };
  return modal("sign-in", "Sign in", needsToken() && form("stack", submit,
    h("h2", "This console needs its token"),
    textField(draft, "token", "REPRISE_CONSOLE_TOKEN", { type: "password", required: true, pattern: String.raw`\s*[!-~]+\s*` }),
    hasToken() && notice("bad", "That token is wrong."),
    h("button.primary", "Open")), (event) => event.preventDefault());
}
