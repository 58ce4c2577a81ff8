// The services and the topics between them, with lag, dead letters and losses.

import { address } from "../lib/address.js";
import { h, redraw } from "../lib/dom.js";
import { compact, sum } from "../lib/format.js";
import { healthOf } from "../lib/health.js";
import { components, layOut } from "../lib/layout.js";
import { live, serviceNamed } from "../lib/live.js";
import { rateText } from "./charts.js";

let mapWidth = 0, laidOut = { shape: null, parts: [] };

const measured = new ResizeObserver(([{ contentRect }]) => {
  if (contentRect.width > 0) mapWidth = contentRect.width;
  setTimeout(redraw); // at once, it would resize what is being observed
});

export function map() {
  return h("div.map", { afterDraw: (element) => measured.observe(element) }, mapWidth > 0 && parts().map(drawing));
}

// Sizes are in pixels. An edge into a service needs room for its label.
const sizes = { service: { least: 124, perLetter: 9.4, height: 70, gap: 56 }, topic: { least: 56, perLetter: 7.8, height: 26, gap: 26 } };
// A drawing shrinks this far to fit, and beyond that scrolls.
const leastZoom = 0.8;

// outputs remembers where a service posts, so that the map keeps its shape while the service is silent.
const outputs = new Map();

// Long names often share their start, so shorten leaves out the middle.
const shorten = (name) => (name.length > 24 ? `${name.slice(0, 8)}…${name.slice(-15)}` : name);

function graph() {
  const nodes = new Map(), edges = [];
  const node = (kind, name) => {
    const id = `${kind} ${name}`, { least, perLetter, ...size } = sizes[kind];
    nodes.set(id, { id, kind, name, ...size, width: Math.max(least, Math.round(perLetter * shorten(name).length) + 18) });
    return id;
  };
  for (const { service, profile, status } of live.services) {
    if (status) outputs.set(service, status.outputs ?? []);
    const id = node("service", service), topic = (name) => node("topic", name);
    edges.push(...(profile?.topics ?? []).map((name) => ({ from: topic(name), to: id, reader: service, topic: name })));
    edges.push(...(outputs.get(service) ?? []).filter((name) => name !== profile?.dead_letter_topic).map((name) => ({ from: id, to: topic(name) })));
  }
  return { nodes: [...nodes.values()], edges };
}

// parts lays each connected part out across the page, or down it if only that fits. It does so again only after a change.
function parts() {
  const { nodes, edges } = graph(), shape = JSON.stringify([mapWidth, nodes.length, edges, live.services.map(({ service }) => service)]);
  if (shape !== laidOut.shape) {
    laidOut = { shape, parts: components(nodes, edges).map((part) => {
      const across = layOut(part, false), down = layOut(part, true);
      const chosen = across.width <= Math.max(mapWidth / leastZoom, down.width) ? across : down;
      return { nodes: part.nodes, ...chosen, zoom: Math.max(leastZoom, Math.min(1, Math.floor(100 * mapWidth / chosen.width) / 100)) };
    }) };
  }
  return laidOut.parts;
}

const px = (n) => `${n}px`;

function drawing({ nodes, corners, paths, width, height, down, zoom }) {
  const edges = paths.map(({ edge, points }) => ({ points, ...trafficOf(edge) }));
  const scrolls = width * zoom > mapWidth;
  return h("div.part", { key: `${nodes[0].id} ${scrolls}`, class: scrolls && "scrolls", afterDraw: scrolls && scrollToTrouble }, h("div.canvas", { style: { width: px(width), height: px(height), zoom } },
    h("svg", { width, height, "aria-hidden": "true" }, edges.map(({ points, tone }) =>
      h("g.edge", { class: tone }, h("path", { d: curve(points, down) }), h("path.arrow", { d: arrow(points, down) })))),
    nodes.map((node) => {
      const [left, top] = corners.get(node.id);
      const props = { key: node.id, title: node.name, style: { left: px(left), top: px(top), width: px(node.width), height: px(node.height) } };
      return node.kind === "topic" ? h("span.node.topic", props, shorten(node.name)) : serviceNode(node.name, props);
    }),
    edges.map(({ points, tone, label, title }) => {
      const [[x1, y1], [x2, y2]] = points.slice(-3, -1);
      return label && h("span.traffic", { class: tone, title, style: { left: px((x1 + x2) / 2), top: px((y1 + y2) / 2) } }, label);
    })));
}

const scrolled = new WeakSet();

// scrollToTrouble starts a drawing that scrolls at a service in trouble, or else at the first.
function scrollToTrouble(part) {
  if (scrolled.has(part)) return;
  scrolled.add(part);
  const [frame, node] = [part, part.querySelector("a.bad, a.warn") ?? part.querySelector("a")].map((element) => element.getBoundingClientRect());
  part.scrollBy(node.x + node.width / 2 - frame.x - frame.width / 2, node.y + node.height / 2 - frame.y - frame.height / 2);
}

function trafficOf({ reader, topic }) {
  const status = reader && serviceNamed(reader).status;
  const lost = sum((status?.losses ?? []).filter((loss) => loss.topic === topic).map((loss) => loss.count)), lag = status?.lag?.[topic];
  if (lost > 0) return { tone: "bad", label: `${compact(lost)} lost`, title: `${reader} never got ${lost} from ${topic}` };
  if (lag > 0) return { tone: "neutral", label: compact(lag), title: `The lag of ${reader} on ${topic} is ${lag}` };
  return {};
}

function serviceNode(name, props) {
  const { tone, label, lag, rate, lost, dead } = healthOf(serviceNamed(name));
  const trouble = [lost > 0 && `${compact(lost)} lost`, dead > 0 && `${compact(dead)} dead`].filter(Boolean);
  if (label !== "Lost" && label !== "Dead letters" && (tone !== "good" || trouble.length === 0)) trouble.unshift(label);
  const figures = lag === null ? "no figures" : `${rate === null ? "" : `${rateText(rate)} · `}lag ${compact(lag)}`, state = trouble.join(" · ");
  return h(`a.node.${tone}`, { ...props, href: address("services", name), title: [name, figures, state].join("\n") },
    h("strong", shorten(name)), h("span.quiet", figures), h("span.state", state));
}

function curve([first, ...rest], down) {
  let [x, y] = first;
  return `M${first}` + rest.map(([toX, toY]) => {
    const bend = down ? `${x},${(y + toY) / 2} ${toX},${(y + toY) / 2}` : `${(x + toX) / 2},${y} ${(x + toX) / 2},${toY}`;
    [x, y] = [toX, toY];
    return `C${bend} ${x},${y}`;
  }).join("");
}

function arrow(points, down) {
  const tip = points.at(-1), axis = down ? 1 : 0, back = 7 * Math.sign(points[0][axis] - tip[axis]);
  return `M${tip}${down ? `l-4,${back}h8` : `l${back},-4v8`}Z`;
}
