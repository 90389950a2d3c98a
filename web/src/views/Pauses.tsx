import { useAnswer } from "../api/answer";
import { count, period } from "../format";
import { Card } from "../parts/Card";
import { PlaceName } from "../parts/PlaceName";
import { Question } from "../parts/Question";
import { Table } from "../parts/Table";
import { type Params, rangeOf, selectionOf } from "../route";

export function Pauses({ params }: { params: Params }) {
  return (
    <Question title="Network" params={params} answer={useAnswer("pauses", selectionOf(params))}>
      {({ ports, page }) =>
        ports.length > 0 && (
          <Card title="Pauses and NACKs by port">
            <Table
              rows={ports}
              first={20}
              unlisted={page.total - ports.length}
              columns={[
                { title: "Seen at", cell: (p) => <PlaceName at={p.at} range={rangeOf(params)} /> },
                { title: "What", cell: (p) => p.what + (p.from ? ` from ${p.from} to ${p.to}` : "") },
                { title: "Count", class: "number", cell: (p) => count(p.count) },
                { title: "When", class: "number extra", cell: (p) => period(p, 2) },
              ]}
            />
            <p class="hint">The sender of a pause is the side that is short of buffer. A sequence error means that data was lost or reordered.</p>
          </Card>
        )
      }
    </Question>
  );
}
