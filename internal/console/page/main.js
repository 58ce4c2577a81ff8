// The page: it shows the view that the address names. A view has a title, a section of the navigation and
// draw, and may have enter, which gets the address, and refresh, which is called for each new snapshot.

import { current } from "./lib/address.js";
import { h, mount, redraw } from "./lib/dom.js";
import { staleCause, watch } from "./lib/live.js";
import { dismiss } from "./lib/tasks.js";
import { confirmation } from "./parts/confirmation.js";
import { header, signIn, staleBanner } from "./parts/frame.js";
import { audit, replay, rerun } from "./views/repair.js";
import { flows, keys } from "./views/flows.js";
import { jobs } from "./views/jobs.js";
import { dead, parked } from "./views/letters.js";
import { overview } from "./views/overview.js";
import { service } from "./views/service.js";
import { services } from "./views/services.js";

const views = new Map(Object.entries({ overview, services, flows, keys, dead, parked, audit, replay, rerun, jobs }));
let view, title, viewChanged = false;

function route() {
  const at = current(), before = title;
  view = at.view === "services" && at.name ? service : views.get(at.view) ?? overview;
  title = view.title ?? at.name;
  viewChanged = before !== undefined && title !== before;
  dismiss();
  view.enter?.(at);
  redraw();
}

function page() {
  document.title = `${title} · Reprise`;
  return [
    header(view.section), staleBanner(),
    h("main", { key: title, class: staleCause() && "stale" }, h("h1", { tabindex: "-1", afterDraw: focusHeading }, title), view.draw()),
    confirmation(), signIn(),
  ];
}

// focusHeading takes the keyboard and screen readers to a new view, as loading a page would.
function focusHeading(heading) {
  if (viewChanged) {
    viewChanged = false;
    heading.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

// The second click of a double click would land on whatever the first one put under the pointer.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

// So would the repeats of a key that is held down.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
}, { capture: true });

addEventListener("hashchange", route);
route();
mount(document.getElementById("app"), page);
watch(() => view.refresh?.());
