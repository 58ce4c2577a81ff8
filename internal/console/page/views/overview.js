// The opening screen: what needs a person, and then how the whole is doing.

import { charts } from "../parts/charts.js";
import { panel } from "../parts/controls.js";
import { findings, forgetFindings } from "../parts/findings.js";
import { onceLoaded } from "../parts/frame.js";
import { map } from "../parts/map.js";

export const overview = {
  title: "Overview",
  section: "overview",
  enter: forgetFindings,
  draw: onceLoaded(() => [findings(), panel("topology", "Services and topics", map()), charts()]),
};
