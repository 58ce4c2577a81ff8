// Running and recent jobs, whoever started them.

import { Query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listFirst, number } from "../lib/format.js";
import { button, notice, queryResult, serviceLink, timeAgo } from "../parts/controls.js";
import { outcome } from "../parts/outcome.js";
import { selectors, titleOf } from "../parts/selectors.js";

const query = new Query(), pageSize = 25;
let shown = pageSize;

export const jobs = {
  title: "Jobs",
  section: "jobs",
  enter() {
    shown = pageSize;
    query.load("jobs");
  },
  refresh: () => query.busy || query.load("jobs"),
  draw: () => h("section.panel.jobs", queryResult(query, "Asking the services…", ({ jobs: all, problems }) => [
    [...Map.groupBy(Object.keys(problems ?? {}), (service) => problems[service])].map(([problem, services]) =>
      notice("warn", `Jobs of ${listFirst(services)} may be missing: ${problem}.`)),
    all.length === 0 && h("p.empty", "There are no recent jobs."),
    h("ul.rows", all.slice(0, shown).map(row)),
    all.length > shown && h("div.buttons", button("more", `Show more of ${number(all.length)}`, () => (shown += pageSize))),
  ])),
};

function row(job) {
  const { action } = job;
  return h("li.row.job", { key: `${action.service} ${job.id}` },
    h("p.grow", h("strong", titleOf(action)), " in ", serviceLink(action.service), job.result?.dry_run && " (dry run)"),
    h("p.quiet", timeAgo(job.started)),
    selectors({ ...action, service: null }, ["By", job.by], ["Id", h("code", job.id)]),
    outcome(job));
}
