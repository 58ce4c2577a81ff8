// All the services, one to a row.

import { h } from "../lib/dom.js";
import { cappedCount, number, until } from "../lib/format.js";
import { healthOf } from "../lib/health.js";
import { live } from "../lib/live.js";
import { lagText, rateText, sparkline } from "../parts/charts.js";
import { badge, serviceLink, table } from "../parts/controls.js";
import { onceLoaded } from "../parts/frame.js";

const columns = ["Service", "State", "Workers", "Throughput", "Lag", "Dead letters", "Unsent", "Parked", "Timers"];

export const services = {
  title: "Services",
  section: "services",
  draw: onceLoaded(() => h("section.panel", table("services", columns, live.services.map(row)))),
};

function row(service) {
  const { service: name, status } = service, { tone, label, rate, lag, dead } = healthOf(service);
  const trend = (series, text) => h("span.trend", live.history.services[name] && sparkline(series, live.history.services[name][series]), text);
  const figure = (n, text) => (n === null || n === undefined ? "–" : h(n > 0 ? "span" : "span.quiet", text(n)));
  return {
    key: name,
    cells: [
      serviceLink(name), badge(tone, label), figure(status?.workers?.length, number), trend("rate", rateText(rate)), trend("lag", lagText(lag)),
      figure(dead, number), figure(status?.outstanding, cappedCount), figure(status?.parked, cappedCount),
      [figure(status?.timers, cappedCount), status?.next_timer && h("span.quiet", `, next ${until(status.next_timer)}`)],
    ],
  };
}
