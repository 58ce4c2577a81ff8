// Drawing the page. Views describe it with h, and redraw changes only what differs, so that focus, selection
// and typing outlast a refresh. Strings only ever become text nodes and attribute values.

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// h("p.quiet", { title }, "text", child) describes an element. Children that are null, false or "" are left out.
// Beside attributes, props may have key, style, value, checked, on<event>, and afterDraw, which gets the element.
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(tag, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, keyed(children));
}

// A child without a key is known by its position among the arguments, which a missing sibling does not change.
function keyed(children, prefix = "", into = new Map()) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) {
      keyed(child, `${prefix}${i}.`, into);
    } else if (child instanceof Description) {
      const key = `${child.tag} ${prefix}${child.props.key === undefined ? i : `=${child.props.key}`}`;
      into.set(into.has(key) ? `${key} ${i}` : key, child);
    } else if (child || child === 0) {
      into.set(prefix + i, String(child));
    }
  });
  return into;
}

const svgTags = new Set(["svg", "path", "g"]);
const shown = new WeakMap();

function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  return svgTags.has(child.tag) ? document.createElementNS("http://www.w3.org/2000/svg", child.tag) : document.createElement(child.tag);
}

function patch(element, { props, children }, effects) {
  const before = shown.get(element) ?? { props: {}, nodes: new Map() };
  for (const [key, node] of before.nodes) {
    if (!children.has(key)) node.remove();
  }
  const nodes = new Map();
  let next = element.firstChild;
  for (const [key, child] of children) {
    const node = before.nodes.get(key) ?? create(child);
    nodes.set(key, node);
    if (typeof child !== "string") patch(node, child, effects);
    else if (node.data !== child) node.data = child;
    if (node === next) next = next.nextSibling;
    else element.insertBefore(node, next);
  }
  for (const name in { ...before.props, ...props }) {
    setProp(element, name, props[name], before.props[name]);
  }
  if (props.afterDraw) effects.push(() => props.afterDraw(element));
  shown.set(element, { props, nodes });
}

function setProp(element, name, value, old) {
  if (name === "key" || name === "afterDraw") return;
  if (name === "style") Object.assign(element.style, value); // the policy forbids the attribute
  else if (name.startsWith("on")) element[name] = value ?? null;
  else if ((name === "value" || name === "checked") && element.matches("input, select, textarea")) {
    if (element[name] !== value) element[name] = value;
  } else if (value !== old) {
    if (value === undefined || value === null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

let root, describe, pending = false;

export function mount(element, view) {
  [root, describe] = [element, view];
  redraw();
}

export function redraw() {
  if (pending || !root) return;
  pending = true;
  queueMicrotask(() => {
    pending = false;
    const restoreFocus = rememberFocus(), effects = [];
    patch(root, h("div", describe()), effects);
    restoreFocus();
    effects.forEach((effect) => effect());
  });
}

// rememberFocus returns a function that gives lost focus back to the element that has it now, or if that is gone, to its nearest ancestor.
export function rememberFocus() {
  const path = [];
  for (let element = document.activeElement; root.contains(element); element = element.parentElement) path.push(element);
  return () => {
    const nearest = path.find((element) => element.isConnected);
    if (!nearest || !document.activeElement.matches("body, dialog:not([open])")) return;
    if (nearest.tabIndex < 0) nearest.tabIndex = -1;
    nearest.focus({ preventScroll: true });
  };
}
