import type { Culprit, Incident } from "../api/schema";
import { bytes, count, rate, share } from "../format";
import { Card, Empty } from "../parts/Card";
import { FlowName } from "../parts/FlowName";
import { Bar, type Column, Table } from "../parts/Table";
import type { Params } from "../route";

// Some nodes mark a flow as heavy and give no rate.
const ifCounted = (text: (c: Culprit) => string) => (c: Culprit) => (c.added_bytes ? text(c) : "–");

const added: Column<Culprit>[] = [
  { title: "Rate", class: "number", cell: ifCounted((c) => rate(c.bps)) },
  { title: "Usually", class: "number", cell: ifCounted((c) => rate(c.usual_bps)) },
  { title: "Added", class: "number extra", cell: ifCounted((c) => bytes(c.added_bytes)) },
  {
    title: "Share",
    class: "number extra",
    cell: (c) =>
      c.added_bytes ? (
        <>
          {share(c.share)} <Bar part={c.share} tone="culprit-0" />
        </>
      ) : (
        "marked as heavy"
      ),
  },
];

/** Who did it, who suffered, and who was only there. */
export function Parties({ incident, range }: { incident: Incident; range?: Params }) {
  const { culprits, largest = [], affected, bystanders, unlisted = {}, cause } = incident;
  const flow = { title: "Flow", cell: (f: Incident["bystanders"][number]) => <FlowName flow={f} range={range} /> };
  return (
    <>
      {(culprits.length > 0 || cause === "contention" || cause === "slow-hop") && (
        <Card title="Culprits" aside={culprits.length > 0 && "The flows that changed, by the bytes they added"}>
          {culprits.length > 0 ? (
            <Table rows={culprits} columns={[flow, ...added]} first={8} unlisted={unlisted.culprits} />
          ) : (
            <Empty title="No flow is blamed">The evidence says why.</Empty>
          )}
        </Card>
      )}
      {largest.length > 0 && (
        <Card title="Largest users" aside="None of them changed, so none is blamed">
          <Table rows={largest} columns={[flow, { title: "Rate", class: "number", cell: (c) => rate(c.bps) }]} />
        </Card>
      )}
      {affected.length > 0 && (
        <Card title="Affected">
          <Table
            rows={affected}
            first={5}
            unlisted={unlisted.affected}
            columns={[
              flow,
              { title: "Packets", class: "number", cell: (a) => count(a.packets) },
              { title: "Late", class: "number", cell: (a) => count(a.late) },
              { title: "Lost", class: "number", cell: (a) => count(a.lost) },
            ]}
          />
        </Card>
      )}
      {bystanders.length > 0 && (
        <Card title="Bystanders" aside="At the same port, and not to blame">
          <Table rows={bystanders} columns={[flow]} first={5} unlisted={unlisted.bystanders} />
        </Card>
      )}
    </>
  );
}
