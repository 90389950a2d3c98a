import type { Drop } from "../api/schema";
import { count, period, plural, share } from "../format";
import { spoken } from "../labels";
import { FlowName } from "../parts/FlowName";
import { PlaceName } from "../parts/PlaceName";
import { Table } from "../parts/Table";
import type { Params } from "../route";

function circuit({ loop = [] }: Drop): string {
  const closed = loop.length > 1 && loop[0]?.node_id === loop.at(-1)?.node_id;
  return (closed ? loop : [...loop, ...loop.slice(0, 1)]).map((hop) => spoken("node", hop.node ?? "?")).join(" › ");
}

function Whose({ drop, range }: { drop: Drop; range: Params }) {
  if (drop.flow_count === 0) return <span class="muted">Counted over all the traffic there, not by flow</span>;
  return (
    <div class="stack">
      {drop.flows.map((f, i) => (
        <span key={i} class="counted">
          <span class="number">{count(f.count)}</span> <FlowName flow={f.flow} range={range} />
        </span>
      ))}
      {drop.flow_count > drop.flows.length && <small>and {plural(drop.flow_count - drop.flows.length, "more flow")}</small>}
      {drop.unnamed > 0 && <small>and {plural(drop.unnamed, "packet")} that the node counted without their flow</small>}
    </div>
  );
}

export function DropTable({ drops, range, unlisted }: { drops: Drop[]; range: Params; unlisted?: number }) {
  return (
    <Table
      rows={drops}
      unlisted={unlisted}
      columns={[
        {
          title: "Where and when",
          class: "top-aligned",
          cell: (d) => (
            <div class="stack">
              <b>
                {d.loop?.length ? circuit(d) : <PlaceName at={d.at} range={range} />} {d.ongoing && <em class="tag open">ongoing</em>}
              </b>
              <small>{period({ start: d.first, end: d.last }, 2)}</small>
            </div>
          ),
        },
        {
          title: "Why",
          class: "top-aligned",
          cell: (d) => (
            <div class="stack">
              {d.reason}
              <small>
                {d.how}
                {d.report_loss !== undefined && `; ${share(d.report_loss)} of the reports from there were lost`}
              </small>
            </div>
          ),
        },
        { title: "Packets", class: "number top-aligned", cell: (d) => count(d.count) + (d.of && d.of > d.count ? ` (${share(d.count / d.of)})` : "") },
        { title: "Whose", class: "extra top-aligned", cell: (d) => <Whose drop={d} range={range} /> },
      ]}
    />
  );
}
