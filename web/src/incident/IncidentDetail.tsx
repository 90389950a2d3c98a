// One incident in full. The served page and the file of `analyze --html` share it.
import type { Incident, Timeline } from "../api/schema";
import { ChartGroup } from "../charts/Plot";
import { PortCharts } from "../charts/PortCharts";
import { duration, length, period, typeset, widen } from "../format";
import { causes, placeKey, placeName, placeParams } from "../labels";
import { Card, Verdict, Warnings } from "../parts/Card";
import { amend, href } from "../route";
import { Parties } from "./Parties";
import { PathDiagram } from "./PathDiagram";
import { VictimCharts } from "./VictimCharts";

function Facts({ incident, linked }: { incident: Incident; linked: boolean }) {
  const { at } = incident;
  const places = [...(at.node ? [at] : []), ...(at.candidates ?? []).filter((c) => placeKey(c) !== placeKey(at))];
  return (
    <dl class="facts">
      <div>
        <dt>When</dt>
        <dd>
          {period(incident, 2)} <span class="muted">({duration(length(incident) * 1e9)})</span> {incident.open && <em class="tag open">still open</em>}
        </dd>
      </div>
      <div>
        <dt>Cause</dt>
        <dd>
          {causes[incident.cause]} <span class={incident.confidence === "high" ? "muted" : "doubt"}>({incident.confidence} confidence)</span>
        </dd>
      </div>
      <div>
        <dt>{places.length > 1 ? "Where: one of" : "Where"}</dt>
        {places.map((place) => (
          <dd key={placeKey(place)}>
            {linked ? <a href={href("/network", { ...placeParams(place), ...widen(incident, 3) })}>{placeName(place)}</a> : placeName(place)}
          </dd>
        ))}
        {places.length === 0 && <dd>Cannot tell</dd>}
      </div>
      <div>
        <dt>Broke</dt>
        {incident.breaches.map((b) => (
          <dd key={b.slo + b.target}>
            <b>{b.slo}</b> {b.target} <span class="muted">(worst {b.worst})</span>
          </dd>
        ))}
        {incident.breaches.length === 0 && <dd>No objective</dd>}
      </div>
    </dl>
  );
}

interface Props {
  incident: Incident;
  timeline?: Timeline;
  /** False where there are no other views to link to. */
  linked: boolean;
}

export function IncidentDetail({ incident, timeline, linked }: Props) {
  return (
    <>
      <Verdict state="broken" title={incident.verdict}>
        <Facts incident={incident} linked={linked} />
        <PathDiagram incident={incident} />
      </Verdict>
      {timeline && <Warnings of={timeline.warnings} />}
      {timeline && (timeline.victims.length > 0 || timeline.port) && (
        <section class="card" aria-label="Timeline">
          <ChartGroup axis={timeline.axis} marked={incident} onZoom={linked ? amend : undefined}>
            {timeline.victims.map((victim) => (
              <VictimCharts key={victim.slo} victim={victim} incident={incident} />
            ))}
            {timeline.port && <PortCharts port={timeline.port} axis={timeline.axis} />}
          </ChartGroup>
        </section>
      )}
      <div class="columns">
        <div>
          <Parties incident={incident} range={linked ? widen(incident, Math.max(length(incident), 5)) : undefined} />
        </div>
        <Card title="Evidence">
          <ol class="evidence">
            {incident.evidence.map((text, i) => (
              <li key={i}>{typeset(text)}</li>
            ))}
          </ol>
        </Card>
      </div>
    </>
  );
}
