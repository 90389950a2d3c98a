import assert from "node:assert/strict";
import { test } from "node:test";
import { type Graph, layout } from "../src/network/layout";

const names = (prefix: string, n: number) => Array.from({ length: n }, (_, i) => prefix + i);
const nodes = (ids: string[], edge: boolean) => ids.map((id) => ({ id, edge }));

function leafSpine(leaves: number, spines: number): Graph {
  const [below, above] = [names("leaf", leaves), names("spine", spines)];
  return { nodes: [...nodes(below, true), ...nodes(above, false)], links: below.flatMap((a) => above.map((b): [string, string] => [a, b])) };
}

function line(n: number, closed: boolean): Graph {
  const ids = names("s", n);
  return { nodes: nodes(ids, true), links: ids.slice(closed ? 0 : 1).map((id, i) => [id, `s${closed ? (i + 1) % n : i}`]) };
}

const graphs: Record<string, Graph> = {
  "no nodes": { nodes: [], links: [] },
  "one node with a link to itself and one to nowhere": { nodes: nodes(["a"], true), links: [["a", "a"], ["a", "b"]] },
  "300 nodes with no links": { nodes: nodes(names("s", 300), false), links: [] },
  "two islands": { nodes: nodes(["a", "b", "c", "d"], true), links: [["a", "b"], ["c", "d"]] },
  "a chain of 5": line(5, false),
  "a ring of 300": line(300, true),
  "292 leaves under 8 spines": leafSpine(292, 8),
};

for (const [name, graph] of Object.entries(graphs)) {
  test(`${name}: every node has a place of its own, and the same one each time`, () => {
    const points = [...layout(graph).points.values()];
    assert.equal(new Set(points.map(({ x, y }) => `${Math.round(x * 500)} ${Math.round(y * 300)}`)).size, graph.nodes.length);
    assert.ok(points.every(({ x, y }) => Math.min(x, y) > -1e-9 && Math.max(x, y) < 1 + 1e-9));
    assert.deepEqual([...layout(graph).points.values()], points);
  });
}

test("spines stand above leaves", () => {
  const { points, tiered } = layout(leafSpine(4, 2));
  assert.ok(tiered);
  for (const [id, { y }] of points) assert.equal(y, id.startsWith("leaf") ? 1 : 0, id);
});
