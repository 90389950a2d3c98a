import { useAnswer } from "../api/answer";
import type { BurstyPort } from "../api/schema";
import { count, duration, measured, moment, plural, seconds, widen } from "../format";
import { placeParams } from "../labels";
import { Card } from "../parts/Card";
import { PlaceName } from "../parts/PlaceName";
import { Question } from "../parts/Question";
import { Table } from "../parts/Table";
import { href, type Params, rangeOf, selectionOf } from "../route";

function traffic({ receiver, senders = 0, pauses }: BurstyPort): string {
  return [receiver && `${receiver}, from ${plural(senders, "sender")}`, pauses && `${plural(pauses, "pause frame")} at this node`].filter(Boolean).join("; ");
}

export function Bursts({ params }: { params: Params }) {
  return (
    <Question title="Network" params={params} answer={useAnswer("bursts", selectionOf(params))}>
      {({ ports, page }) =>
        ports.length > 0 && (
          <Card title="Bursts by port">
            <Table
              rows={ports}
              unlisted={page.total - ports.length}
              columns={[
                { title: "Port", cell: (p) => <PlaceName at={p.at} range={rangeOf(params)} /> },
                { title: "Bursts", class: "number", cell: (p) => count(p.count) + (p.period_ns ? `, every ${duration(p.period_ns)}` : "") },
                { title: "Peak delay", class: "number", cell: (p) => measured(p.peak_ns || undefined, duration) },
                { title: "Usual", class: "number extra", cell: (p) => measured(p.usual_ns || undefined, duration) },
                { title: "Over within", class: "number extra", cell: (p) => duration(p.longest_ns) },
                { title: "The worst", class: "extra", cell: (p) => <a href={href("/network", { ...placeParams(p.at), ...widen(p.worst, 2) })}>{moment(seconds(p.worst.start), 2)}</a> },
                { title: "Its traffic went to", class: "extra", cell: traffic },
              ]}
            />
            <p class="hint">A burst's peak is exact. Its length is rounded up to the slots of history.</p>
          </Card>
        )
      }
    </Question>
  );
}
