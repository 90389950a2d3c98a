import { useState } from "preact/hooks";
import type { Axis, SLO, SLOs, Standing, Terms } from "../api/schema";
import { peak, runs, timesOf } from "../charts/axis";
import { clock, count, duration, moment, plural, rate, share } from "../format";
import { href, type Params } from "../route";
import { StateBadge } from "./State";

const firstShown = 12;
const rank = { broken: 0, unknown: 1, met: 2 };

function promise(terms: Terms): string {
  const parts = terms.latency.map((t) => `${t.statistic} < ${duration(t.limit_ns)}`);
  if (terms.loss !== undefined) parts.push(terms.loss ? `loss < ${share(terms.loss)}` : "no loss");
  if (terms.bps) parts.push(`≥ ${rate(terms.bps)}`);
  return parts.join(" · ");
}

/** A broken stretch is tall, a met one low, and an unknown one only a dotted line. */
function Strip({ slo, axis }: { slo: SLO; axis: Axis }) {
  const { start, step, points } = timesOf(axis);
  return (
    <div class="strip" role="img" aria-label={`${slo.name}: ${count(slo.broken_windows)} of ${plural(slo.windows, "window")} broken`}>
      {runs(slo.history.states).map(([first, n, state]) => (
        <span
          key={first}
          class={state}
          style={{ left: `${(first / points) * 100}%`, width: `${(n / points) * 100}%` }}
          title={`${state} from ${clock(start + first * step)} to ${clock(start + (first + n) * step)}`}
        />
      ))}
    </div>
  );
}

function record(slo: SLO): string {
  if (slo.broken_windows) return `${count(slo.broken_windows)} of ${plural(slo.windows, "window")} broken`;
  const worst = peak(slo.history.p99_ns);
  return slo.windows ? `${plural(slo.windows, "window")} met${worst === null ? "" : `, p99 ≤ ${duration(worst)}`}` : "never judged";
}

interface Props {
  slos: SLOs;
  /** Each objective at present, if the view is of the present. */
  standing?: (slo: SLO) => Pick<Standing, "state" | "reason">;
  /** With a range, each name links to the objective's flows. */
  range?: Params;
}

export function Objectives({ slos, standing = (slo) => slo, range }: Props) {
  const [all, setAll] = useState(false);
  const { start, end } = timesOf(slos.axis);
  const sorted = slos.slos.toSorted((a, b) => rank[standing(a).state] - rank[standing(b).state] || rank[a.state] - rank[b.state]);
  return (
    <div class="objectives">
      <ul>
        {(all ? sorted : sorted.slice(0, firstShown)).map((slo) => {
          const { state, reason } = standing(slo);
          return (
            <li key={slo.name}>
              <StateBadge state={state} />
              <div class="name">
                {range ? <a href={href("/flows", { filter: slo.terms.filter, ...range })}>{slo.name}</a> : <b>{slo.name}</b>}
                <small>{promise(slo.terms)}</small>
              </div>
              <Strip slo={slo} axis={slos.axis} />
              <span class={slo.broken_windows ? "record broken" : "record"}>{record(slo)}</span>
              {state === "unknown" && reason && <p class="reason">Cannot judge: {reason}</p>}
            </li>
          );
        })}
      </ul>
      <p class="scale">
        <span>{moment(start)}</span>
        <span>{end - start < 43200 ? clock(end) : moment(end)}</span>
      </p>
      {sorted.length > firstShown && (
        <button class="link" onClick={() => setAll(!all)}>
          {all ? "Show fewer" : `Show ${count(sorted.length - firstShown)} more`}
        </button>
      )}
    </div>
  );
}
