import { useAnswer } from "../api/answer";
import type { Change, Diff as Changes, LinkChange, Traffic } from "../api/schema";
import { DropTable } from "../drops/DropTable";
import { count, duration, iso, measured, p99, period, rate, seconds, share } from "../format";
import { IncidentList } from "../incident/IncidentList";
import { Answered } from "../parts/Answered";
import { Card } from "../parts/Card";
import { FlowName } from "../parts/FlowName";
import { PlaceName } from "../parts/PlaceName";
import { Question } from "../parts/Question";
import { type Column, Table } from "../parts/Table";
import { amend, type Params, rangeOf, selectionOf } from "../route";

function changing<T>(title: string, show: (side: T) => string, extra = ""): Column<{ before: T; after: T }> {
  const cell = ({ before, after }: { before: T; after: T }) => (
    <>
      <span class="muted">{show(before)} →</span> {show(after)}
    </>
  );
  return { title, class: `number ${extra}`, cell };
}

const trafficColumns: Column<Change>[] = [
  { title: "Before → after", cell: (c) => <b>{c.slo || "All traffic"}</b> },
  changing<Traffic>("Rate", (t) => measured(t.bps, rate), "extra"),
  changing<Traffic>("p50", (t) => measured(t.delay?.p50_ns, duration), "extra"),
  changing<Traffic>("p99", (t) => p99(t.delay)),
  changing<Traffic>("Max", (t) => measured(t.delay?.max_ns, duration), "extra"),
  changing<Traffic>("Loss", (t) => measured(t.loss, share)),
];

function Detail({ diff, range }: { diff: Changes; range: Params }) {
  const { moves, links, incidents, new_drops: drops } = diff;
  return (
    <>
      <Card title="Traffic" aside={`${period(diff.before)}, against ${period(diff.range)}`}>
        <Table rows={[diff.total, ...diff.slos]} columns={trafficColumns} />
      </Card>
      {incidents.length > 0 && (
        <Card title="New incidents">
          <IncidentList incidents={incidents} />
        </Card>
      )}
      {moves.length > 0 && (
        <Card title="Flows that moved">
          <Table
            rows={moves}
            columns={[
              { title: "From", cell: (m) => <PlaceName at={m.from} range={range} /> },
              { title: "To", cell: (m) => <PlaceName at={m.to} range={range} /> },
              { title: "Flows", class: "number", cell: (m) => count(m.flows) },
              { title: "Such as", class: "extra", cell: (m) => <FlowName flow={m.example} range={range} /> },
            ]}
          />
        </Card>
      )}
      {drops.length > 0 && (
        <Card title="New drops and loops">
          <DropTable drops={drops} range={range} />
        </Card>
      )}
      {links.length > 0 && (
        <Card title="Links whose rate or delay halved or doubled">
          <Table<LinkChange>
            rows={links}
            columns={[
              { title: "Link", cell: (l) => <PlaceName at={l.at} range={range} /> },
              changing<LinkChange["after"]>("Rate", (l) => measured(l.bps, rate)),
              changing<LinkChange["after"]>("Mean delay", (l) => measured(l.delay_mean_ns, duration), "extra"),
            ]}
          />
        </Card>
      )}
    </>
  );
}

const fields = { before_since: "Before: from", before_until: "to", since: "After: from", until: "to" };

function submit(event: SubmitEvent) {
  event.preventDefault();
  const form = new FormData(event.currentTarget as HTMLFormElement);
  amend(Object.fromEntries(Object.keys(fields).map((name) => [name, (form.get(name) as string).trim()])));
}

function Comparison({ params, middle }: { params: Params; middle?: string }) {
  const { before_since, before_until } = params;
  const selection = { ...selectionOf(params), since: params.since ?? middle };
  const hints: Params = { before_since: "as long before", before_until: "the change", since: "the change: 02:00", until: "now" };
  const controls = (
    <form class="ranges" onSubmit={submit} key={Object.keys(fields).map((name) => params[name]).join()}>
      {Object.entries(fields).map(([name, title]) => (
        <label key={name} class="inline">
          {title} <input name={name} defaultValue={params[name]} placeholder={hints[name]} />
        </label>
      ))}
      <button>Compare</button>
    </form>
  );
  return (
    <Question title="Compare" params={{ ...params, since: selection.since }} controls={controls} answer={useAnswer("diff", { ...selection, before_since, before_until })}>
      {(diff) => <Detail diff={diff} range={rangeOf(selection)} />}
    </Question>
  );
}

/** With no time of change given, a capture is cut in the middle, as nothing comes before the whole of it. */
export function Diff({ params }: { params: Params }) {
  const status = useAnswer("status", {}, { growing: () => false });
  return (
    <Answered answer={status}>
      {({ live, range }) => <Comparison params={params} middle={live ? undefined : iso(Math.ceil((seconds(range.start) + seconds(range.end)) * 5) / 10)} />}
    </Answered>
  );
}
