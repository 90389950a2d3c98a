// The lines of the map. Each direction of a link is the half nearest the port
// that sends, and a port with no node beyond it is a stub.
import type { Link } from "../api/schema";
import type { Point } from "./layout";

export interface Segment {
  link: Link;
  level: number;
  from: Point;
  to: Point;
  /** Where an arrowhead goes, clear of the node beyond. */
  head: Point;
}

const maxStubs = 6;

/** `stub` gives a stub's length, or 0 to leave it out. */
export function segmentsOf(
  links: Link[],
  level: (link: Link) => number,
  place: (id?: string) => Point | undefined,
  stub: (link: Link, level: number) => number,
): Segment[] {
  const bundles = new Map<string, { link: Link; level: number }[]>();
  for (const link of links) {
    if (!link.at.next_id && !link.packets && !link.drops) continue; // an idle port leads nowhere that is known
    const key = `${link.at.node_id} ${link.at.next_id}`;
    const bundle = bundles.get(key) ?? [];
    bundle.push({ link, level: level(link) });
    bundles.set(key, bundle);
  }
  return [...bundles.values()].flatMap((bundle) => {
    const worst = new Set(bundle.toSorted((a, b) => b.level - a.level).slice(0, maxStubs));
    const drawn = bundle.filter((item) => worst.has(item));
    return drawn.flatMap((item, i): Segment[] => {
      const { node_id: node, next_id: next } = item.link.at;
      const [from, far] = [place(node), place(next)];
      if (!from) return [];
      const side = i - (drawn.length - 1) / 2;
      if (!far || node === next) {
        const long = stub(item.link, item.level);
        const to = { x: from.x + Math.sin(side * 0.5) * long, y: from.y + Math.cos(side * 0.5) * long };
        return long ? [{ ...item, from, to, head: to }] : [];
      }
      // Parallel links fan out. With nothing known of the way back, the line goes all the way.
      const reach = bundles.has(`${next} ${node}`) ? 0.5 : 1;
      const [dx, dy] = [far.x - from.x, far.y - from.y];
      const apart = (side * 7) / (Math.hypot(dx, dy) || 1);
      const along = (part: number) => ({ x: from.x + dx * part - dy * apart * 2 * part, y: from.y + dy * part + dx * apart * 2 * part });
      return [{ ...item, from, to: along(reach), head: along(0.5) }];
    });
  });
}

export const outline = (segments: Segment[]): string =>
  segments.map(({ from, to }) => `M${from.x.toFixed(1)} ${from.y.toFixed(1)}L${to.x.toFixed(1)} ${to.y.toFixed(1)}`).join("");

export function arrowhead({ from, head: to }: Segment): string {
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const barb = (turn: number) => `${(to.x - 11 * Math.cos(angle + turn)).toFixed(1)} ${(to.y - 11 * Math.sin(angle + turn)).toFixed(1)}`;
  return `M${to.x.toFixed(1)} ${to.y.toFixed(1)}L${barb(0.45)}L${barb(-0.45)}Z`;
}

/** The segment under a pointer. In a crowd, a troubled link is the one that is meant. */
export function nearest(segments: Segment[], p: Point): Segment | undefined {
  let best: Segment | undefined;
  let least = 9;
  for (const segment of segments) {
    const { from, to } = segment;
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const along = Math.min(Math.max(((p.x - from.x) * dx + (p.y - from.y) * dy) / (dx * dx + dy * dy || 1), 0), 1);
    const distance = Math.hypot(from.x + dx * along - p.x, from.y + dy * along - p.y) - 2 * Math.max(segment.level, 0);
    if (distance < least) [best, least] = [segment, distance];
  }
  return best;
}
