import type { Incident } from "../api/schema";
import { duration, length, moment, seconds, typeset } from "../format";
import { causes, placeName } from "../labels";

export const incidentHref = (id: string): string => `#/incidents/${encodeURIComponent(id)}`;

export function IncidentList({ incidents, current }: { incidents: Incident[]; current?: string }) {
  return (
    <ul class="incidents">
      {incidents.map((incident) => (
        <li key={incident.id}>
          <a href={incidentHref(incident.id)} aria-current={incident.id === current || undefined}>
            <span class="id">#{incident.id}</span>
            <span class="what">
              <b>{causes[incident.cause]}</b> at {placeName(incident.at)} {incident.open && <em class="tag open">open</em>}
            </span>
            <span class="when">
              {moment(seconds(incident.start))} · {duration(length(incident) * 1e9)}
            </span>
            <span class="why">{typeset(incident.verdict)}</span>
          </a>
        </li>
      ))}
    </ul>
  );
}
