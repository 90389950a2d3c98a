import { select } from "d3-selection";
import { zoom, zoomIdentity } from "d3-zoom";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Link, Node } from "../api/schema";
import { measured } from "../format";
import { placeName, spoken } from "../labels";
import { useWidth } from "../parts/width";
import type { Layout, Point } from "./layout";
import { levelOf, type Metric } from "./metrics";
import { arrowhead, nearest, outline, type Segment, segmentsOf } from "./segments";

const levels = [-1, 0, 1, 2, 3];
/** With more nodes than this, they are dots. */
const maxBoxes = 24;
const letter = 6.8;

interface Props {
  nodes: Node[];
  links: Link[];
  layout: Layout;
  metric: Metric;
  selected: (link: Link) => boolean;
  selectedNode?: string;
  onLink: (link: Link) => void;
  onNode: (node: Node) => void;
}

const shortName = (node: Node) => (node.name.length > 18 ? `${node.name.slice(0, 17)}…` : spoken("node", node.name));

/** The nodes whose names fit, the most wanted first. */
function named(nodes: Node[], place: (id: string) => Point | undefined, want: (node: Node) => number): Set<Node> {
  const taken: (Point & { half: number })[] = [];
  return new Set(
    nodes
      .toSorted((a, b) => want(b) - want(a))
      .filter((node) => {
        const at = place(node.id);
        const half = (shortName(node).length * letter) / 2 + (want(node) ? 3 : 12);
        if (!at || taken.some((t) => Math.abs(t.y - at.y) < (want(node) ? 14 : 34) && Math.abs(t.x - at.x) < t.half + half)) return false;
        return taken.push({ ...at, half });
      }),
  );
}

export function NetworkMap({ nodes, links, layout, metric, selected, selectedNode, onLink, onNode }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const svg = useRef<SVGSVGElement>(null);
  const width = useWidth(box);
  const boxes = nodes.length <= Math.min(maxBoxes, width / 40);
  const height = Math.min(nodes.length > maxBoxes ? 560 : 380, Math.max(width, 300));
  const [view, setView] = useState(zoomIdentity);
  const [hover, setHover] = useState<{ at: Point; segment?: Segment; node?: Node }>();
  // A plain wheel, or one finger, still scrolls the page.
  const zoomer = useMemo(
    () =>
      zoom<SVGSVGElement, unknown>()
        .scaleExtent([1, 24])
        .clickDistance(4)
        .filter((event: MouseEvent | TouchEvent) => ("touches" in event ? event.touches.length > 1 : event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
        .on("zoom", ({ transform }: { transform: typeof zoomIdentity }) => setView(transform)),
    [],
  );
  useEffect(() => {
    if (svg.current) select(svg.current).call(zoomer.translateExtent([[0, 0], [width, height]]));
  }, [zoomer, width, height]);
  const scale = (by: number) => svg.current && zoomer.scaleBy(select(svg.current), by);

  const scene = useMemo(() => {
    const [side, top, bottom] = boxes ? [layout.tiered ? 8 : 56, 40, 72] : [30, 30, 52];
    const place = (id?: string): Point | undefined => {
      const p = layout.points.get(id ?? "");
      if (!p) return undefined;
      // Tiers spread only sideways, so that both ends of a link stay in sight.
      const y = top + p.y * (height - top - bottom);
      return { x: view.applyX(side + p.x * (width - 2 * side)), y: layout.tiered ? y : view.applyY(y) };
    };
    const quietStub = boxes ? 44 : layout.tiered || view.k > 2 ? 14 : 0;
    const stub = (link: Link, level: number) => (level >= 2 || link.incidents.length ? (boxes ? 62 : 44) : quietStub);
    const segments = segmentsOf(links, (link) => levelOf(metric, link), place, stub);
    const heat = new Map<string | undefined, number>([[selectedNode, 9]]);
    for (const { link, level } of segments) {
      const trouble = link.incidents.length ? 4 : level;
      for (const id of trouble >= 2 ? [link.at.node_id, link.at.next_id] : []) heat.set(id, Math.max(heat.get(id) ?? 0, trouble));
    }
    const want = (node: Node) => heat.get(node.id) ?? 0;
    const visible = nodes.filter((node) => {
      const at = place(node.id);
      return at && at.x > -40 && at.x < width + 40 && at.y > -20 && at.y < height + 20;
    });
    visible.sort((a, b) => want(a) - want(b)); // the troubled ones are drawn last
    const lines = levels.map((level) => outline(segments.filter((s) => s.level === level)));
    return { place, segments, lines, want, visible, labelled: named(visible, place, want) };
  }, [nodes, links, layout, metric, selectedNode, view, width, height, boxes]);

  const under = (event: MouseEvent) => {
    const frame = svg.current?.getBoundingClientRect();
    const at = { x: event.clientX - (frame?.left ?? 0), y: event.clientY - (frame?.top ?? 0) };
    const node = scene.visible.find((n) => {
      const p = scene.place(n.id);
      return p && Math.abs(p.x - at.x) < (boxes ? (shortName(n).length * letter) / 2 + 10 : 4) && Math.abs(p.y - at.y) < (boxes ? 13 : 6);
    });
    return { at, node, segment: node ? undefined : nearest(scene.segments, at) };
  };
  const onClick = (event: MouseEvent) => {
    const { node, segment } = under(event);
    if (node) onNode(node);
    else if (segment) onLink(segment.link);
  };
  const lit = scene.segments.filter((s) => selected(s.link) || s === hover?.segment || (hover?.node && s.link.at.node_id === hover.node.id));
  const tip = hover?.node?.name ?? (hover?.segment && `${placeName(hover.segment.link.at)}: ${measured(metric.value(hover.segment.link), metric.format)}`);

  return (
    <div class={`map ${boxes ? "" : scene.segments.length > 500 * view.k ? "dots crowded" : "dots"}`} ref={box}>
      {/* oxlint-disable-next-line jsx-a11y/click-events-have-key-events, jsx-a11y/no-noninteractive-element-interactions -- the table of links is the keyboard's way */}
      <svg ref={svg} width={width} height={height} role="img" aria-label={`Map of ${nodes.length} nodes`} class={tip ? "pointing" : undefined} onClick={onClick} onMouseMove={(event) => setHover(under(event))} onMouseLeave={() => setHover(undefined)}>
        <path class="lit" d={outline(lit)} />
        {levels.map((level, i) => (
          <path key={level} class={`line level${level}`} d={scene.lines[i]} />
        ))}
        {[2, 3].map((level) => (
          <path key={level} class={`arrow level${level}`} d={scene.segments.filter((s) => s.level === level).map(arrowhead).join("")} />
        ))}
        {scene.visible.map((node) => {
          const { x, y } = scene.place(node.id) ?? { x: 0, y: 0 };
          const half = (shortName(node).length * letter) / 2 + 10;
          const kind = node.id === selectedNode ? "node selected" : scene.want(node) ? "node hot" : "node";
          return (
            <g key={node.id} class={kind} transform={`translate(${x} ${y})`}>
              {boxes ? <rect x={-half} y={-13} width={2 * half} height={26} rx={6} /> : <circle r={scene.want(node) ? 4.5 : Math.min(2 + view.k, 5)} />}
            </g>
          );
        })}
        {(boxes ? scene.visible : [...scene.labelled]).map((node) => {
          const { x, y } = scene.place(node.id) ?? { x: 0, y: 0 };
          return (
            <text key={node.id} x={x} y={y + (boxes ? 4 : -9)} class={scene.want(node) ? "hot" : undefined}>
              {shortName(node)}
            </text>
          );
        })}
        {scene.segments
          .filter((s) => s.link.incidents.length > 0)
          .map(({ from, head: to }, i) => (
            <g key={i} class="flag" transform={`translate(${from.x + (to.x - from.x) * 0.5} ${from.y + (to.y - from.y) * 0.5})`}>
              <circle r={8} />
              <text y={4}>!</text>
            </g>
          ))}
      </svg>
      {tip && hover && (
        <span class="tip" style={{ top: `${hover.at.y + 16}px`, ...(hover.at.x > width / 2 ? { right: `${width - hover.at.x}px` } : { left: `${hover.at.x}px` }) }}>
          {tip}
        </span>
      )}
      <div class="map-key">
        <ul aria-label={metric.title}>
          {[...metric.legend, "not measured"].map((text, i) => (
            <li key={text}>
              <svg width="20" height="8" aria-hidden="true">
                <path class={`line level${i < 4 ? i : -1}`} d="M2 4H18" />
              </svg>
              {text}
            </li>
          ))}
          <li>
            <b class="flag">!</b> incident
          </li>
        </ul>
        <button aria-label="Zoom in" onClick={() => scale(2)}>
          +
        </button>
        <button aria-label="Zoom out" onClick={() => scale(0.5)}>
          −
        </button>
      </div>
    </div>
  );
}
