import type { Flow, Flows } from "../api/schema";
import { count, duration, measured, p99, rate, share } from "../format";
import { FlowName } from "../parts/FlowName";
import { Bar, Table } from "../parts/Table";
import type { Params } from "../route";

function way(flow: Flow): string {
  const nodes = flow.path.map((hop) => hop.node ?? "?").join(" › ");
  return flow.paths > 1 ? `${nodes} (+${flow.paths - 1})` : nodes;
}

export function FlowTable({ answer, range, first }: { answer: Flows; range: Params; first: number }) {
  const most = Math.max(1, ...answer.flows.map((f) => f.bps ?? 0));
  return (
    <Table
      rows={answer.flows}
      first={first}
      unlisted={answer.page.total - answer.flows.length}
      columns={[
        { title: "Flow", cell: (f) => <FlowName flow={f.flow} range={range} /> },
        { title: "Path", class: "extra muted", cell: way },
        {
          title: "Rate",
          class: "number",
          cell: (f) => (
            <>
              {measured(f.bps, rate)} <Bar part={(f.bps ?? 0) / most} />
            </>
          ),
        },
        { title: "Packets", class: "number extra", cell: (f) => count(f.packets) },
        { title: "p50", class: "number extra", cell: (f) => measured(f.delay?.p50_ns, duration) },
        { title: "p99", class: "number", cell: (f) => p99(f.delay) },
        { title: "Max", class: "number extra", cell: (f) => measured(f.delay?.max_ns, duration) },
        { title: "Loss", class: "number", cell: (f) => <span class={f.lost ? "harm" : undefined}>{measured(f.loss, share)}</span> },
      ]}
    />
  );
}
