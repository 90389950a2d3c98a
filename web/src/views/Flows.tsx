import { useAnswer } from "../api/answer";
import type { Assessment } from "../api/schema";
import { FlowCharts } from "../flows/FlowCharts";
import { FlowTable } from "../flows/FlowTable";
import { Journeys } from "../flows/Journeys";
import { plural, typeset } from "../format";
import { incidentHref } from "../incident/IncidentList";
import { Answered } from "../parts/Answered";
import { Bullets, Card, Empty, Verdict, Warnings } from "../parts/Card";
import { Choice, chosen } from "../parts/Choice";
import { FilterForm } from "../parts/FilterForm";
import { Toolbar } from "../parts/Toolbar";
import { type Params, rangeOf, selectionOf } from "../route";

const openFindings = 4;
const groupings = { service: "Service", connection: "Connection", hosts: "Hosts" };
const orders = { bytes: "Rate", delay: "Delay", loss: "Loss" };
const states = { yes: "broken", maybe: "unknown", no: "met", unknown: "unknown" } as const;

function IsItTheNetwork({ assessment }: { assessment: Assessment }) {
  const { findings, incidents, not_observed: unseen } = assessment;
  return (
    <Verdict state={states[assessment.network]} title={assessment.answer}>
      {findings.length > openFindings ? (
        <details>
          <summary>{plural(findings.length, "finding")}</summary>
          <Bullets of={findings} />
        </details>
      ) : (
        <Bullets of={findings} />
      )}
      {incidents.length > 0 && (
        <div class="aside">
          {incidents.slice(-8).map((id) => (
            <a key={id} class="chip" href={incidentHref(id)}>
              Incident {id}
            </a>
          ))}
        </div>
      )}
      {unseen.length > 0 && <small>Not observed: {typeset(unseen.join(" "))}</small>}
    </Verdict>
  );
}

export function Flows({ params }: { params: Params }) {
  const { filter } = params;
  const range = rangeOf(params);
  const selection = selectionOf(params);
  const flows = useAnswer("flows", { ...selection, by: chosen(params.by, groupings), sort: chosen(params.sort, orders), limit: "200" });
  const found = Boolean(flows.data?.flows.length);
  // A mistake in the filter is told once, and not by every card.
  const series = useAnswer("flows/series", selection, { skip: !found || flows.pending });
  return (
    <>
      <Toolbar title="Flows" params={params} range={flows.data?.range} />
      <FilterForm filter={filter} failure={flows.failure} />
      <Answered answer={flows}>
        {(data) => (
          <>
            {data.filter && <IsItTheNetwork assessment={data.assessment} />}
            <Warnings of={data.warnings} />
            <Card
              title={plural(data.page.total, "flow")}
              aside={
                <>
                  <Choice label="Group by" param="by" params={params} options={groupings} />
                  <Choice label="Sort by" param="sort" params={params} options={orders} />
                </>
              }
            >
              {found ? (
                <FlowTable answer={data} range={range} first={filter ? 5 : 12} />
              ) : (
                <Empty title="No flows match">
                  Widen the range{filter && ", or loosen the filter"}. If there should be some, <a href="#/telemetry">check the telemetry</a>.
                </Empty>
              )}
            </Card>
            {found && !flows.pending && <Answered answer={series}>{(course) => <FlowCharts series={course} range={range} />}</Answered>}
            {found && !flows.pending && <Journeys selection={selection} params={params} />}
          </>
        )}
      </Answered>
    </>
  );
}
