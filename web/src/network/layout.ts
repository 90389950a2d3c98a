// Where the nodes go. A Clos fabric is drawn in tiers, as its operators draw
// it, and any other network by forces.
import { forceCollide, forceLink, forceManyBody, forceSimulation, forceX, forceY } from "d3-force";

export interface Point {
  x: number;
  y: number;
}

export interface Graph {
  /** In the order to draw them, where nothing else decides. */
  nodes: { id: string; edge: boolean }[];
  links: [string, string][];
}

export interface Layout {
  /** From 0 to 1 in each direction. */
  points: Map<string, Point>;
  tiered: boolean;
}

type Neighbours = Map<string, Set<string>>;

const maxTiers = 5;
const maxInChain = 8;
const maxInRow = 128;

function distances(near: Neighbours, from: string[]): Map<string, number> {
  const found = new Map(from.map((id) => [id, 0]));
  for (const [id, hops] of found) {
    for (const next of near.get(id) ?? []) if (!found.has(next)) found.set(next, hops + 1);
  }
  return found;
}

function chain(graph: Graph, near: Neighbours): Map<string, Point> | undefined {
  const end = graph.nodes.find((n) => near.get(n.id)?.size === 1);
  const along = distances(near, end ? [end.id] : []);
  const last = graph.nodes.length - 1;
  if (last < 1 || last > maxInChain || Math.max(...along.values()) !== last) return undefined;
  return new Map([...along].map(([id, hops]) => [id, { x: hops / last, y: 0.5 }]));
}

function tiers(graph: Graph, near: Neighbours): Map<string, Point> | undefined {
  const rank = distances(near, graph.nodes.filter((n) => n.edge).map((n) => n.id));
  const count = Math.max(0, ...rank.values()) + 1;
  const sideways = graph.links.filter(([a, b]) => rank.get(a) === rank.get(b)).length;
  if (count < 2 || count > maxTiers || sideways > graph.links.length / 4) return undefined;
  const points = new Map<string, Point>();
  for (let tier = 0; tier < count; tier++) {
    // Each node goes over the middle of those below it.
    const middle = (id: string) => {
      const below = [...(near.get(id) ?? [])].flatMap((other) => points.get(other)?.x ?? []);
      return Math.round((1000 * below.reduce((sum, x) => sum + x, 0)) / (below.length || 1));
    };
    const row = graph.nodes.filter((n) => (rank.get(n.id) ?? 0) === tier).map((n) => ({ id: n.id, middle: middle(n.id) }));
    const folds = Math.ceil(row.length / maxInRow);
    row
      .toSorted((a, b) => a.middle - b.middle)
      .forEach(({ id }, i) => points.set(id, { x: (i + 0.5) / row.length, y: (1 - tier / (count - 1)) * (1 - (0.05 * (i % folds)) / Math.max(folds / 3, 1)) }));
  }
  return points;
}

function forces(graph: Graph, near: Neighbours): Map<string, Point> {
  // Starting from the distances to far-apart nodes leaves the forces few knots to undo.
  const views: Map<string, number>[] = [];
  const farthest = () => graph.nodes.reduce((best, n) => (away(n.id) > away(best.id) ? n : best)).id;
  const away = (id: string) => Math.min(...views.map((view) => view.get(id) ?? -1));
  views.push(distances(near, [graph.nodes.reduce((best, n) => ((near.get(n.id)?.size ?? 0) > (near.get(best.id)?.size ?? 0) ? n : best)).id]));
  views[0] = distances(near, [farthest()]);
  while (views.length < 4) views.push(distances(near, [farthest()]));
  const nodes = graph.nodes.map(({ id }, i) => {
    const [a = 0, b = 0, c = 0, d = 0] = views.map((view) => view.get(id));
    return { id, x: 20 * (a - b) + Math.cos(i), y: 20 * (c - d) + Math.sin(i) };
  });
  const links = graph.links.map(([source, target]) => ({ source, target }));
  forceSimulation(nodes)
    .force("link", forceLink<(typeof nodes)[number], (typeof links)[number]>(links).id((n) => n.id).distance(30))
    .force("repel", forceManyBody().strength(-60).distanceMax(400))
    .force("x", forceX().strength(0.015))
    .force("y", forceY().strength(0.03))
    .force("apart", forceCollide(12))
    .stop()
    .tick(nodes.length > 1000 ? 60 : 240);
  const [xs, ys] = [nodes.map((n) => n.x), nodes.map((n) => n.y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const [wide, high] = [Math.max(...xs) - left, Math.max(...ys) - top];
  // A long chain is nearly flat, and must not be stretched into a zigzag.
  const [width, height] = [Math.max(wide, high / 2, 1), Math.max(high, wide / 2, 1)];
  const flip = (xs[0] ?? 0) > (xs.at(-1) ?? 0) ? -1 : 1; // the first name goes on the left
  return new Map(nodes.map((n) => [n.id, { x: 0.5 + (flip * (n.x - left - wide / 2)) / width, y: 0.5 + (n.y - top - high / 2) / height }]));
}

export function layout(graph: Graph): Layout {
  const near: Neighbours = new Map(graph.nodes.map((n) => [n.id, new Set()]));
  const links = graph.links.filter(([a, b]) => a !== b && near.has(a) && near.has(b));
  for (const [a, b] of links) {
    near.get(a)?.add(b);
    near.get(b)?.add(a);
  }
  const linked = { nodes: graph.nodes.filter((n) => near.get(n.id)?.size), links };
  const straight = chain(linked, near);
  const tiered = straight ? undefined : tiers(linked, near);
  const points = straight ?? tiered ?? (links.length ? forces(linked, near) : new Map<string, Point>());

  // Nodes that no traffic has crossed have no known links, and stand in columns at the right.
  const alone = graph.nodes.filter((n) => !points.has(n.id));
  const rows = Math.min(alone.length, graph.nodes.length > 24 ? 24 : 6);
  const columns = Math.ceil(alone.length / rows);
  const room = !alone.length ? 0 : links.length ? Math.min(graph.nodes.length > 24 ? 0.03 + 0.025 * columns : 0.16 * columns, 0.5) : 1;
  for (const p of points.values()) p.x *= 1 - room;
  alone.forEach(({ id }, i) => points.set(id, { x: 1 - room + (room * (Math.floor(i / rows) + 0.6)) / columns, y: ((i % rows) + 0.5) / rows }));
  return { points, tiered: tiered !== undefined };
}
