import { useAnswer } from "../api/answer";
import { plural } from "../format";
import { IncidentList } from "../incident/IncidentList";
import { causes } from "../labels";
import { Answered } from "../parts/Answered";
import { Card, Empty, Warnings } from "../parts/Card";
import { FilterForm } from "../parts/FilterForm";
import { Toolbar } from "../parts/Toolbar";
import { amend, amended, type Params, rangeOf } from "../route";

export function Incidents({ params }: { params: Params }) {
  const { filter, cause, cursor } = params;
  const answer = useAnswer("incidents", { ...rangeOf(params), filter, cause, cursor, order: "newest", limit: "50" });
  return (
    <>
      <Toolbar title="Incidents" params={params} range={answer.data?.range} usual="All history" />
      <FilterForm filter={filter} failure={answer.failure}>
        <select aria-label="Cause" value={cause ?? ""} onChange={(event) => amend({ cause: event.currentTarget.value, cursor: undefined })}>
          <option value="">Any cause</option>
          {Object.entries(causes).map(([value, title]) => (
            <option key={value} value={value}>
              {title}
            </option>
          ))}
        </select>
      </FilterForm>
      <Answered answer={answer}>
        {({ incidents, page, warnings }) => (
          <>
            <Warnings of={warnings} />
            <Card title={plural(page.total, "incident")} aside={cursor ? <a href={amended({ cursor: undefined })}>Back to the newest</a> : "Newest first"}>
              <IncidentList incidents={incidents} />
              {incidents.length === 0 && (
                <Empty title="No incidents found">
                  {filter || cause || params.since ? <a href="#/incidents">Search all history, with no filter.</a> : <a href="#/">The overview says whether that is good news or missing telemetry.</a>}
                </Empty>
              )}
              {page.next && (
                <a class="more" href={amended({ cursor: page.next })}>
                  Older incidents
                </a>
              )}
            </Card>
          </>
        )}
      </Answered>
    </>
  );
}
