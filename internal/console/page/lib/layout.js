// Laying a directed graph out in layers, so that edges run one way and seldom cross. It knows nothing of the page.
// A node has an id, a width, a height, and the gap that it needs before it. An edge has the ids from and to.

// components splits a graph into its connected parts, the largest first.
export function components(nodes, edges) {
  const partOf = new Map(nodes.map((node) => [node.id, { nodes: [node], edges: [] }]));
  for (const edge of edges) {
    const [kept, merged] = [partOf.get(edge.from), partOf.get(edge.to)].sort((a, b) => b.nodes.length - a.nodes.length);
    if (kept !== merged) {
      kept.nodes.push(...merged.nodes);
      kept.edges.push(...merged.edges);
      merged.nodes.forEach((node) => partOf.set(node.id, kept));
    }
    kept.edges.push(edge);
  }
  return [...new Set(partOf.values())].sort((a, b) => b.nodes.length - a.nodes.length);
}

// rank gives each node its layer. An edge that closes a cycle is the only kind that points to an earlier one.
function rank({ nodes, edges }) {
  const leaving = Map.groupBy(edges, (edge) => edge.from), entered = new Set(edges.map((edge) => edge.to));
  const seen = new Set(), order = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    leaving.get(id)?.forEach((edge) => visit(edge.to));
    order.unshift(id);
  };
  [...nodes.filter((node) => !entered.has(node.id)), ...nodes].forEach((node) => visit(node.id));

  const position = new Map(order.map((id, i) => [id, i])), ranks = new Map(order.map((id) => [id, 0]));
  const later = (id) => (leaving.get(id) ?? []).map((edge) => edge.to).filter((to) => position.get(to) > position.get(id));
  for (const id of order) {
    later(id).forEach((to) => ranks.set(to, Math.max(ranks.get(to), ranks.get(id) + 1)));
  }
  for (const id of order.filter((id) => !entered.has(id) && later(id).length > 0)) { // a source goes beside its first target
    ranks.set(id, Math.min(...later(id).map((to) => ranks.get(to))) - 1);
  }
  return ranks;
}

const nodeGap = 18, sweeps = 4;
// A backward edge meets its nodes this far beside the others, or a cycle would look like arrows that point both ways.
const backwardOffset = 9;

// layOut runs left to right, or with down set, top to bottom. It returns the size, each node's corner, and each edge's points.
export function layOut(graph, down) {
  const ranks = rank(graph), layers = [], boxes = new Map();
  const add = (layer, along, across, gap) => {
    const box = { along, across, gap, before: [], after: [] };
    (layers[layer] ??= []).push(box);
    return box;
  };
  for (const { id, width, height, gap } of graph.nodes) {
    boxes.set(id, down ? add(ranks.get(id), height, width, gap) : add(ranks.get(id), width, height, gap));
  }
  // An edge gets an empty box in each layer that it crosses, which keeps it from behind the nodes.
  const routes = graph.edges.map((edge) => {
    const [first, last] = [edge.from, edge.to].sort((a, b) => ranks.get(a) - ranks.get(b)), route = [boxes.get(first)];
    for (let layer = ranks.get(first) + 1; layer <= ranks.get(last); layer++) {
      const box = layer === ranks.get(last) ? boxes.get(last) : add(layer, 0, 0, 0);
      box.before.push(route.at(-1));
      route.at(-1).after.push(box);
      route.push(box);
    }
    return { edge, route, backward: first !== edge.from };
  });

  const breadth = arrange(layers);
  let length = 0;
  for (const layer of layers) {
    const start = length && length + Math.max(...layer.map((box) => box.gap)), depth = Math.max(...layer.map((box) => box.along));
    layer.forEach((box) => Object.assign(box, { start, depth, middle: start + depth / 2 }));
    length = start + depth;
  }
  const point = (along, across) => (down ? [across, along] : [along, across]);
  const [width, height] = point(length, breadth);
  return {
    width, height, down,
    corners: new Map([...boxes].map(([id, box]) => [id, point(box.middle - box.along / 2, box.center - box.across / 2)])),
    paths: routes.map(({ edge, route, backward }) => {
      const points = route.flatMap((box, i) => {
        const isEnd = i === 0 || i === route.length - 1;
        const ends = [i === 0 ? box.middle + box.along / 2 : box.start, i === route.length - 1 ? box.middle - box.along / 2 : box.start + box.depth];
        return ends.map((along) => point(along, box.center + (backward && isEnd ? backwardOffset : 0)));
      });
      return { edge, points: backward ? points.reverse() : points };
    }),
  };
}

const breadthOf = (layer) => layer.reduce((total, box) => total + box.across + nodeGap, -nodeGap);

// arrange orders each layer by where its boxes' neighbours are, gives each box its center, and returns the breadth.
function arrange(layers) {
  const breadths = layers.map(breadthOf), breadth = Math.max(...breadths), widest = breadths.indexOf(breadth);
  const forward = (some) => some.forEach((layer) => align(layer, "before", breadth));
  const backward = (some) => some.toReversed().forEach((layer) => align(layer, "after", breadth));
  forward(layers);
  for (let sweep = 0; sweep < sweeps; sweep++) {
    backward(layers);
    forward(layers);
  }
  // The widest layer has no room to move, so the others line up with it.
  backward(layers.slice(0, widest));
  forward(layers.slice(widest + 1));
  return breadth;
}

// align moves each box toward its neighbours on one side. Boxes that want one place spread evenly around it.
function align(layer, side, breadth) {
  for (const box of layer) {
    const placed = box[side].filter((other) => other.center !== undefined);
    box.center = placed.length ? placed.reduce((total, other) => total + other.center, 0) / placed.length : box.center ?? breadth / 2;
  }
  layer.sort((a, b) => a.center - b.center);
  const pushedOn = pack(layer, (box) => box.center, breadth);
  const pushedBack = pack(layer.toReversed(), (box) => breadth - box.center, breadth).reverse();
  layer.forEach((box, i) => (box.center = (pushedOn[i] + breadth - pushedBack[i]) / 2));
}

// pack returns centers that keep the boxes in order and apart, by pushing each past the one before it.
function pack(boxes, wanted, breadth) {
  let free = 0, needed = breadthOf(boxes);
  return boxes.map((box) => {
    const start = Math.min(Math.max(free, wanted(box) - box.across / 2), breadth - needed);
    free = start + box.across + nodeGap;
    needed -= box.across + nodeGap;
    return start + box.across / 2;
  });
}
