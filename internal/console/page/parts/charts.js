// The recent history of throughput and lag.

import { h } from "../lib/dom.js";
import { compact, number, span, sum } from "../lib/format.js";
import { live } from "../lib/live.js";

export const rateText = (rate) => (rate === null ? "–" : `${compact(rate)}/s`);
export const lagText = (lag) => (lag === null ? "–" : number(lag));

const drawings = new WeakMap();

// sparkline draws values against the history's times, from zero up. An unknown value leaves a gap.
export function sparkline(name, values) {
  if (!drawings.has(values)) drawings.set(values, paths(values));
  const { line, area } = drawings.get(values);
  return h(`svg.sparkline.${name}`, { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: area }), h("path.line", { d: line }));
}

function paths(values) {
  const { times } = live.history, length = times.at(-1) - times[0] || 1, top = Math.max(1, ...values);
  const runs = [[]];
  values.forEach((value, i) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push([(100 * (times[i] - times[0]) / length).toFixed(1), (98 - 94 * value / top).toFixed(1)]);
  });
  const drawn = runs.filter((run) => run.length > 0);
  return {
    line: drawn.map((run) => `M${run.join("L")}h0`).join(""),
    area: drawn.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join(""),
  };
}

// charts shows one service, or without a name all together.
export function charts(name) {
  const { times, services } = live.history;
  const all = name === undefined ? Object.values(services) : [services[name]].filter(Boolean);
  const chart = (series, title, text) => {
    const values = times.map((_, i) => {
      const known = all.map((service) => service[series][i]).filter((value) => value !== null);
      return known.length > 0 ? sum(known) : null;
    });
    const peak = values.some((value) => value !== null) ? Math.max(...values) : null;
    return h(`figure.panel.chart.${series}`,
      h("figcaption", h("span.quiet", title), h("strong", text(values.at(-1) ?? null))),
      sparkline(series, values),
      h("p.axis", h("span", `${span(times.at(-1) - times[0])} ago`), h("span", `peak ${text(peak)}`)));
  };
  return h("div.charts", chart("rate", "Throughput", rateText), chart("lag", "Lag", lagText));
}
