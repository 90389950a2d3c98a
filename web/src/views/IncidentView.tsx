import { useAnswer } from "../api/answer";
import { tick } from "../api/live";
import type { Timeline } from "../api/schema";
import { length, seconds } from "../format";
import { IncidentDetail } from "../incident/IncidentDetail";
import { Answered } from "../parts/Answered";
import { Toolbar } from "../parts/Toolbar";
import { href, type Params, rangeOf } from "../route";

/** Late reports can change an incident for this many seconds after its end. */
const settling = 35;

function growing({ incident }: Timeline): boolean {
  const now = tick.value?.now ?? new Date().toISOString();
  return incident.open || seconds(now) < seconds(incident.end) + Math.max(settling, length(incident));
}

export function IncidentView({ id, params }: { id: string; params: Params }) {
  const answer = useAnswer(`incidents/${id}/timeline`, rangeOf(params), { growing });
  const ranged = params.since || params.until;
  return (
    <>
      <Toolbar title={`Incident ${id}`} params={params} range={ranged ? answer.data?.range : undefined} usual="Around the incident">
        {ranged && <a href={href(`/incidents/${id}`)}>Reset zoom</a>}
      </Toolbar>
      <Answered answer={answer}>{(timeline) => <IncidentDetail incident={timeline.incident} timeline={timeline} linked />}</Answered>
    </>
  );
}
