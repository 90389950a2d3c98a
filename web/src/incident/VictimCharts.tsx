import type { Incident, Victim } from "../api/schema";
import { hasData, peak } from "../charts/axis";
import { Chart, type Line } from "../charts/Chart";
import { count, duration, rate, share } from "../format";

function delayLines({ targets, traffic }: Victim): Line[] {
  const lines = targets.map((t, i): Line => ({ label: t.statistic, values: t.value_ns, tone: "accent", look: i ? "dashed" : "area" }));
  if (lines.length === 0) lines.push({ label: "p99", values: traffic.p99_ns, tone: "accent", look: "area" });
  if (!lines.some((line) => line.label === "p50")) lines.push({ label: "p50", values: traffic.p50_ns, tone: "muted", look: "dotted" });
  return lines.filter((line) => hasData(line.values));
}

/** What one objective's traffic suffered, against each kind of target that broke. */
export function VictimCharts({ victim, incident }: { victim: Victim; incident: Incident }) {
  const { terms, traffic, targets } = victim;
  const who = victim.slo || "Affected flows";
  const kinds = new Set(incident.breaches.filter((b) => b.slo === victim.slo).map((b) => b.kind));
  if (kinds.size === 0) kinds.add(peak(traffic.lost) ? "loss" : "latency");
  const delays = delayLines(victim);
  const late = targets.filter((t) => hasData(t.late)).map((t): Line => ({ label: `over ${duration(t.limit_ns)}`, values: t.late, tone: "accent", look: "area" }));
  return (
    <>
      {kinds.has("latency") && delays.length > 0 && (
        <Chart
          title={who}
          about={targets.length ? "latency against its target" : "latency"}
          lines={delays}
          format={duration}
          limits={targets.map((t) => ({ label: `target ${t.statistic} < ${duration(t.limit_ns)}`, value: t.limit_ns }))}
        />
      )}
      {kinds.has("latency") && delays.length === 0 && late.length > 0 && (
        <Chart title={who} about="late packets: the nodes count them, and send no delays" lines={late} format={count} least={4} />
      )}
      {kinds.has("loss") && (
        <Chart
          title={who}
          about={terms.loss === undefined ? "loss" : "loss against its target"}
          lines={[{ label: "lost", values: traffic.loss, tone: "accent", look: "area" }]}
          format={share}
          least={0.001}
          limits={terms.loss ? [{ label: `target < ${share(terms.loss)}`, value: terms.loss }] : []}
        />
      )}
      {kinds.has("bandwidth") && (
        <Chart
          title={who}
          about="delivered rate against its target"
          lines={[{ label: "delivered", values: traffic.bps, tone: "accent", look: "area" }]}
          format={rate}
          limits={terms.bps ? [{ label: `target ≥ ${rate(terms.bps)}`, value: terms.bps }] : []}
        />
      )}
    </>
  );
}
