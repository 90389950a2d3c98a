import { useAnswer } from "../api/answer";
import { ChartGroup } from "../charts/Plot";
import { PortCharts } from "../charts/PortCharts";
import { FlowTable } from "../flows/FlowTable";
import { incidentHref } from "../incident/IncidentList";
import { Answered } from "../parts/Answered";
import { Card, Empty } from "../parts/Card";
import { amend, amended, type Params } from "../route";

interface Props {
  title: string;
  place: Params;
  /** The charts cover the range, and the list of flows the slider's slice of it. */
  range: Params;
  slice: Params;
  incidents: string[];
}

export function LinkDetail({ title, place, range, slice, incidents }: Props) {
  const flows = useAnswer("flows", { ...place, ...slice, by: "service" });
  const series = useAnswer("links/series", { ...place, ...range }, { skip: !place.port && !place.next });
  return (
    <Card
      title={`Flows through ${title}`}
      aside={
        <>
          {incidents.slice(-4).map((id) => (
            <a key={id} class="chip" href={incidentHref(id)}>
              Incident {id}
            </a>
          ))}
          <a href={amended({ node: undefined, port: undefined, next: undefined })}>Close</a>
        </>
      }
    >
      <Answered answer={flows}>
        {(data) =>
          data.flows.length ? <FlowTable answer={data} range={range} first={6} /> : <Empty title="No monitored flow left here in this time">Move the slider, or widen the range.</Empty>
        }
      </Answered>
      {(series.data || series.failure) && !flows.failure && (
        <Answered answer={series}>
          {({ axis, port }) => (
            <ChartGroup axis={axis} onZoom={(zoomed) => amend({ ...zoomed, at: undefined })}>
              <PortCharts port={port} axis={axis} />
            </ChartGroup>
          )}
        </Answered>
      )}
    </Card>
  );
}
