import { useEffect, useMemo, useRef } from "preact/hooks";
import { type Load, useAnswer, useLoaded } from "../api/answer";
import { ask } from "../api/client";
import type { Link, Links } from "../api/schema";
import { count, measured, plural } from "../format";
import { placeKey, placeName, placeParams, spoken } from "../labels";
import { type Graph, layout } from "../network/layout";
import { LinkDetail } from "../network/LinkDetail";
import { levelOf, metricNames, metricOf } from "../network/metrics";
import { NetworkMap } from "../network/NetworkMap";
import { recorded, sliceAt, TimeSlider } from "../network/TimeSlider";
import { Answered, FailureNotice } from "../parts/Answered";
import { Card, Empty, Warnings } from "../parts/Card";
import { Choice, chosen } from "../parts/Choice";
import { Table } from "../parts/Table";
import { Tabs } from "../parts/Tabs";
import { Toolbar } from "../parts/Toolbar";
import { amend, amended, type Params, rangeOf } from "../route";

const maxLinks = 10000;
const maxRanked = 200;

/** Reads page after page. The slowest links come first, so that they are never the ones left out. */
const allLinks: Load<Links> = async (params, signal) => {
  const page = (cursor?: string) => ask("links", { ...params, sort: "delay", limit: "1000", cursor }, signal);
  const answer = await page();
  const links = new Map(answer.links.map((link) => [placeKey(link.at), link]));
  for (let { next } = answer.page; next && links.size < maxLinks; ) {
    const more = await page(next);
    for (const link of more.links) links.set(placeKey(link.at), link);
    next = more.page.next;
  }
  const cut = links.size >= maxLinks && answer.page.total > links.size;
  const warnings = cut ? [...answer.warnings, `Only the ${count(links.size)} slowest of ${plural(answer.page.total, "link")} are shown.`] : answer.warnings;
  return { ...answer, warnings, links: [...links].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, link]) => link) };
};

/** The graph as text, so that it is laid out again only when it changes. */
function shapeOf({ nodes, links }: Links): string {
  const byName = new Intl.Collator("en", { numeric: true });
  const pairs = new Set(links.flatMap(({ at }) => (at.next_id ? [at.node_id, at.next_id].toSorted().join(" ") : [])));
  // Traffic enters the network at a node that no link leads to.
  const reached = new Set(links.map(({ at }) => at.next_id));
  return JSON.stringify({
    nodes: nodes.toSorted((a, b) => byName.compare(a.name, b.name)).map(({ id, edge }) => ({ id, edge: edge || !reached.has(id) })),
    links: [...pairs].toSorted().map((pair) => pair.split(" ")),
  });
}

/** A link that the slice says nothing of stays on the map, as not measured. */
function during(whole: Link[], slice: Link[]): Link[] {
  const seen = new Map(slice.map((link) => [placeKey(link.at), link]));
  const silent = { packets: 0, bytes: 0, bps: 0, own: false, speed: 0, share: 0, drops: 0, inferred_drops: 0, loss: 0, incidents: [] };
  return whole.map(({ at }) => seen.get(placeKey(at)) ?? { ...silent, at });
}

function Topology({ whole, params }: { whole: Links; params: Params }) {
  const range = rangeOf(params);
  const status = useAnswer("status", range).data;
  const covered = recorded(whole.range, status?.history.span);
  const span = status && sliceAt(covered, params.at);
  const sliced = span ? { since: span.start, until: span.end } : range;
  const slice = useLoaded("links", sliced, allLinks, { skip: !span });
  const shape = useMemo(() => shapeOf(whole), [whole]);
  const placed = useMemo(() => layout(JSON.parse(shape) as Graph), [shape]);
  const links = useMemo(() => (slice.data || slice.failure ? during(whole.links, slice.data?.links ?? []) : whole.links), [whole, slice.data, slice.failure]);
  const timed = whole.links.some((l) => l.delay_max_ns !== undefined);
  const metricName = chosen(params.metric ?? (timed ? "delay" : "load"), metricNames);
  const metric = useMemo(() => metricOf(metricName, links), [metricName, links]);

  const { node, port, next } = params;
  const selectedNode = whole.nodes.find((n) => n.id === node || n.name === node);
  const onLink = Boolean(port || next);
  const selected = ({ at }: Link) => at.node_id === selectedNode?.id && (!port || String(at.port_id) === port || at.port === port) && (!next || at.next_id === next);
  const link = onLink ? links.find(selected) : undefined;
  const ranked = (node && !onLink ? links.filter(selected) : links).toSorted((a, b) => (metric.value(b) ?? -1) - (metric.value(a) ?? -1) || b.incidents.length - a.incidents.length);
  const detail = useRef<HTMLDivElement>(null);
  useEffect(() => detail.current?.scrollIntoView({ block: "nearest" }), [node, port, next]);
  const find = (name: string) => amend({ node: name.trim(), port: undefined, next: undefined });

  return (
    <>
      <Warnings of={whole.warnings} />
      {slice.failure && <FailureNotice failure={slice.failure} />}
      <div class="columns map-columns" aria-busy={slice.pending || (Boolean(params.at) && !status)}>
        <Card
          title={`${plural(whole.nodes.length, "node")}, ${plural(whole.page.total, "port")}`}
          aside={
            <>
              <input list="nodes" aria-label="Find a node" placeholder="Find a node" size={12} onChange={(event) => find(event.currentTarget.value)} />
              <datalist id="nodes">
                {whole.nodes.map((n) => (
                  <option key={n.id}>{n.name}</option>
                ))}
              </datalist>
              <Choice label="Colour by" param="metric" params={{ metric: metricName }} options={metricNames} />
            </>
          }
        >
          <NetworkMap
            nodes={whole.nodes}
            links={links}
            layout={placed}
            metric={metric}
            selected={selected}
            selectedNode={selectedNode?.id}
            onLink={(l) => amend(placeParams(l.at))}
            onNode={(n) => find(n.id)}
          />
          <TimeSlider range={covered} at={params.at} incidents={status?.incidents ?? []} />
        </Card>
        <Card title={selectedNode && !onLink ? `Links from ${spoken("node", selectedNode.name)}` : "Worst links"}>
          <Table
            rows={ranked.slice(0, maxRanked)}
            first={whole.nodes.length > 24 ? 16 : 11}
            current={(l) => l === link}
            columns={[
              { title: "Link", cell: (l) => <a href={amended(placeParams(l.at))}>{placeName(l.at)}</a> },
              { title: metric.title, class: "number", cell: (l) => <span class={levelOf(metric, l) === 3 ? "harm" : undefined}>{measured(metric.value(l), metric.format)}</span> },
            ]}
          />
        </Card>
      </div>
      {node && (
        <div ref={detail}>
          <LinkDetail
            title={link ? placeName(link.at) : placeName({ node: selectedNode?.name ?? node, port })}
            place={{ node, port, next }}
            range={range}
            slice={sliced}
            incidents={[...new Set(whole.links.filter(selected).flatMap((l) => l.incidents))]}
          />
        </div>
      )}
    </>
  );
}

export function Network({ params }: { params: Params }) {
  const answer = useLoaded("links", rangeOf(params), allLinks);
  return (
    <>
      <Toolbar title="Network" params={params} range={answer.data?.range}>
        <Tabs params={params} />
      </Toolbar>
      <Answered answer={answer}>
        {(whole) =>
          whole.nodes.length ? (
            <Topology whole={whole} params={params} />
          ) : (
            <Card title="Topology">
              <Empty title="No nodes were heard in this range">
                The map is learned from reports. Widen the range, or <a href="#/telemetry">check the telemetry</a>.
              </Empty>
            </Card>
          )
        }
      </Answered>
    </>
  );
}
