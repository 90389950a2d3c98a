import type { Axis, Layer, PortSeries } from "../api/schema";
import { count, duration, plural, rate } from "../format";
import { flowName, placeName } from "../labels";
import { hasData, peak } from "./axis";
import { Chart, type Line } from "./Chart";

/** Culprits lie on top of the steady traffic, where a change shows best. With no roles, every layer has its own colour. */
function layersOf(stack: Layer[]): Line[] {
  const judged = stack.some((layer) => layer.role === "culprit" || layer.role === "affected");
  const order = { culprit: 0, bystander: 1, other: 1, affected: 2 };
  return (judged ? stack : stack.toReversed())
    .toSorted((a, b) => order[a.role] - order[b.role])
    .map(({ role, flow, flows, bps }, i): Line => {
      const line = { label: flow ? flowName(flow) : plural(flows, "more flow"), values: bps };
      if (role === "culprit") return { ...line, tone: `culprit-${i % 4}`, look: "hatched", tag: role };
      if (role === "affected") return { ...line, tone: `victim-${i % 2}`, look: "layer", tag: role };
      return { ...line, tone: judged || !flow ? `quiet-${i % 3}` : `series-${(stack.length - 1 - i) % 6}`, look: "layer" };
    });
}

/** One port's delay, drops and traffic. It goes inside a ChartGroup. */
export function PortCharts({ port, axis }: { port: PortSeries; axis: Axis }) {
  const place = placeName(port.at);
  const delays: Line[] = [
    { label: "longest", values: port.delay_max_ns, tone: "port", look: "area" },
    { label: "mean", values: port.delay_mean_ns, tone: "ink", look: "dotted" },
  ];
  const traffic = layersOf(port.stack);
  if (hasData(port.own_bps)) traffic.push({ label: "all, by the port's counters", values: port.own_bps, tone: "muted", look: "dotted" });
  const timed = delays.filter((line) => hasData(line.values));
  return (
    <>
      {timed.length > 0 && <Chart title="Delay" about={`at ${place}`} lines={timed} format={duration} least={1000} height={116} />}
      {timed.length === 0 && hasData(port.queue_max) && (
        <Chart title="Queue" about={`at ${place}, in the node's own unit`} lines={[{ label: "deepest", values: port.queue_max, tone: "port", look: "area" }]} format={count} least={4} height={116} />
      )}
      {Boolean(peak(port.drops)) && (
        <Chart title="Packets lost" about={`at ${place}`} lines={[{ label: `in ${duration(axis.step_ns)}`, values: port.drops, tone: "broken", look: "area" }]} format={count} least={4} height={100} />
      )}
      {traffic.length > 0 && (
        <Chart
          title="Traffic"
          about={`through ${place}, by flow`}
          lines={traffic}
          format={rate}
          limits={port.speed ? [{ label: `port speed ${rate(port.speed)}`, value: port.speed }] : []}
          least={1000}
          height={176}
        />
      )}
    </>
  );
}
