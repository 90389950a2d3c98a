import { useState } from "preact/hooks";
import { useAnswer } from "../api/answer";
import type { Journey } from "../api/schema";
import { clock, count, duration, measured, seconds } from "../format";
import { flowAddresses, placeName, spoken } from "../labels";
import { Answered } from "../parts/Answered";
import { Card, Empty } from "../parts/Card";
import { Choice } from "../parts/Choice";
import { StateBadge } from "../parts/State";
import { Bar, Table } from "../parts/Table";
import type { Params } from "../route";

const reasons = { "": "All", abnormal: "Abnormal", marked: "Marked", protocol: "Protocol" };
const verdicts = { "": "All", delivered: "Delivered", dropped: "Dropped", looped: "Looped" };

function Hops({ journey }: { journey: Journey }) {
  const longest = Math.max(1, ...journey.hops.map((hop) => hop.delay_ns ?? 0));
  const { drop } = journey;
  return (
    <>
      <Table
        rows={journey.hops}
        first={16}
        columns={[
          { title: "Node", cell: (h) => spoken("node", h.node ?? "?") + (h.filled ? " (report lost: from the known path)" : "") },
          { title: "In", cell: (h) => h.in ?? "–" },
          { title: "Out", cell: (h) => h.port ?? "–" },
          { title: "Queue", class: "number", cell: (h) => measured(h.queue, count) },
          {
            title: "Time in node",
            class: "number",
            cell: (h) => (
              <>
                {measured(h.delay_ns, duration)} <Bar part={(h.delay_ns ?? 0) / longest} tone="port" />
              </>
            ),
          },
        ]}
      />
      <p class="hint">
        {drop && `Lost at ${placeName(drop.at)}: ${drop.reason} (${drop.how}). `}
        {journey.partial && "Some hops are missing. "}
        {journey.delay_ns !== undefined && `The delay is ${journey.measured}.`}
      </p>
    </>
  );
}

function Row({ journey }: { journey: Journey }) {
  const { verdict } = journey;
  return (
    <details class="journey">
      <summary>
        <span class="muted">{clock(seconds(journey.time), 3)}</span>
        {journey.flow.src ? <StateBadge state={verdict === "delivered" ? "met" : verdict === "unknown" ? "unknown" : "broken"} label={verdict} /> : <span />}
        <span>
          {journey.flow.src && flowAddresses(journey.flow)} {journey.says && <b>{journey.says}</b>} {journey.kept === "marked" && <em class="tag">marked</em>}
        </span>
        <span class="muted">{journey.hops.map((hop) => hop.node ?? "?").join(" › ")}</span>
        <b>{measured(journey.delay_ns, duration)}</b>
      </summary>
      <Hops journey={journey} />
    </details>
  );
}

/** Single packets. The list holds still, so that it can be read, until more are asked for. */
export function Journeys({ selection, params }: { selection: Params; params: Params }) {
  const [limit, setLimit] = useState(8);
  const answer = useAnswer("journeys", { ...selection, verdict: params.verdict, kept: params.kept, limit: String(limit) }, { growing: (data) => data.journeys.length === 0 });
  return (
    <Card
      title="Single packets"
      aside={
        <>
          <Choice label="Fate" param="verdict" params={params} options={verdicts} />
          <Choice label="Kept as" param="kept" params={params} options={reasons} />
        </>
      }
    >
      <Answered answer={answer}>
        {({ journeys, page }) => (
          <>
            {journeys.map((journey, i) => (
              <Row key={`${journey.time} ${i}`} journey={journey} />
            ))}
            {journeys.length === 0 && (
              <Empty title="No such packets were kept">
                Hop stacks, postcards and mirrors follow single packets, and path-wise reports only count them. Try another fate, or a wider range.
              </Empty>
            )}
            {page.next && limit < 512 && (
              <button class="link more" onClick={() => setLimit(limit * 4)}>
                Show more of {count(page.total)}
              </button>
            )}
          </>
        )}
      </Answered>
    </Card>
  );
}
