import { byId } from "./dom.js";
import { watchServices } from "./services.js";
import { trace } from "./flow.js";
import "./replay.js";
import "./dead.js";

// The address is #view, or #flows/ID for a flow that can be linked to.
function route() {
  const [asked, id] = location.hash.slice(1).split("/");
  const view = byId(`view-${asked}`) ? asked : "flows";
  for (const section of document.querySelectorAll(".view")) {
    section.hidden = section.id !== `view-${view}`;
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  }
  if (view === "flows" && id) {
    trace(decodeURIComponent(id));
  }
}

addEventListener("hashchange", route);
watchServices();
route();
