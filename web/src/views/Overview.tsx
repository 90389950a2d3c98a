import { useAnswer } from "../api/answer";
import { contact, tick } from "../api/live";
import type { SLO, Standing, Status } from "../api/schema";
import { bytes, count, moment, plural, seconds, typeset } from "../format";
import { incidentHref, IncidentList } from "../incident/IncidentList";
import { Answered } from "../parts/Answered";
import { Bullets, Card, Empty, Verdict, Warnings } from "../parts/Card";
import { Objectives } from "../parts/Objectives";
import { StateBadge } from "../parts/State";
import { Toolbar } from "../parts/Toolbar";
import { href, type Params, rangeOf } from "../route";
import { useStore } from "../store";
import { headline } from "./headline";

const listed = 6;
const noContact = { state: "unknown", reason: "this page has lost contact with the collector" } as const;

function Health({ status, range, lost }: { status: Status; range: Params; lost: boolean }) {
  const { telemetry, history, input } = status;
  const sound = telemetry.senders > 0 && telemetry.problem_count === 0 && telemetry.silent === 0;
  const label = sound ? "No problems found" : telemetry.problem_count ? plural(telemetry.problem_count, "problem") : "No sender is reporting";
  return (
    <Card title="Telemetry" aside={<a href={href("/telemetry", range)}>Every sender</a>}>
      <div class="padded">
        <StateBadge state={sound && !lost ? "met" : "unknown"} label={lost ? "Out of contact" : label} />
        <Bullets of={telemetry.problems} />
        <dl class="pairs">
          <dt>Senders reporting</dt>
          <dd>
            {count(telemetry.senders - telemetry.silent)} of {count(telemetry.senders)}
          </dd>
          {input && (
            <>
              <dt>Records</dt>
              <dd>{count(input.records)}</dd>
              <dt>Lost on the way</dt>
              <dd>{count(input.records_lost)}</dd>
              <dt>Rejected</dt>
              <dd>{count(input.rejected)}</dd>
            </>
          )}
          <dt>History from</dt>
          <dd>{history.span ? moment(seconds(history.span.start)) : "–"}</dd>
          <dt>History size</dt>
          <dd>{bytes(history.bytes) + (history.max_bytes ? ` of ${bytes(history.max_bytes)}` : "")}</dd>
        </dl>
      </div>
    </Card>
  );
}

function Lead({ status, present, lost }: { status: Status; present?: Standing[]; lost: boolean }) {
  const newest = status.incidents.findLast((incident) => incident.open) ?? status.incidents.at(-1);
  if (lost) return <Verdict state="unknown" title="Cannot tell: the collector does not answer." />;
  return (
    <Verdict {...headline(status, present)}>
      {newest && (
        <p>
          {typeset(newest.verdict)} <a href={incidentHref(newest.id)}>See why →</a>
        </p>
      )}
      {status.live && !status.history.span && (
        <p>
          Point your nodes' reports at this collector; <a href="#/telemetry">Telemetry</a> shows where it listens. To see the page at work first, run{" "}
          <code>hopsight demo</code>.
        </p>
      )}
    </Verdict>
  );
}

export function Overview({ params }: { params: Params }) {
  const range = rangeOf(params);
  const status = useAnswer("status", range);
  const slos = useAnswer("slos", { ...range, points: "180" });
  const pulse = useStore(tick);
  const current = Boolean(status.data?.live) && !params.until;
  const lost = (useStore(contact) === "lost" || status.failure?.status === 0) && current;
  const present = current ? (pulse?.slos ?? status.data?.current) : undefined;
  const standing = (slo: SLO) => (lost ? noContact : (present?.find((s) => s.name === slo.name) ?? slo));
  return (
    <>
      <Toolbar title="Overview" params={params} range={status.data?.range} />
      <Answered answer={status}>
        {(data) => (
          <>
            <Lead status={data} present={present} lost={lost} />
            <Warnings of={data.history.span ? data.warnings : []} />
            <Card title="Objectives" aside={current ? "State now, and history" : "State over the range"}>
              <Answered answer={slos}>
                {(list) =>
                  list.slos.length ? (
                    <Objectives slos={list} standing={standing} range={range} />
                  ) : (
                    <Empty title="No objectives are set">
                      Drops, loops and lasting queues are still found. To judge a service, add it under <code>slos:</code> in the config file.
                    </Empty>
                  )
                }
              </Answered>
            </Card>
            <div class="columns wide">
              <Card title="Incidents" aside={<a href="#/incidents">All incidents</a>}>
                {data.incidents.length ? (
                  <IncidentList incidents={data.incidents.toReversed().toSorted((a, b) => Number(b.open) - Number(a.open)).slice(0, listed)} />
                ) : (
                  <Empty title="No incidents in this range">A new one appears here by itself. For earlier ones, widen the range.</Empty>
                )}
                {data.incidents.length > listed && (
                  <a class="more" href={href("/incidents", { since: data.range.start, until: params.until })}>
                    More in this range
                  </a>
                )}
              </Card>
              <Health status={data} range={range} lost={lost} />
            </div>
          </>
        )}
      </Answered>
    </>
  );
}
