import type { FlowSeries, PathSeries } from "../api/schema";
import { hasData } from "../charts/axis";
import { Chart, type Line } from "../charts/Chart";
import { HeatChart } from "../charts/HeatChart";
import { ChartGroup } from "../charts/Plot";
import { count, duration, measured, p99, plural, rate, share } from "../format";
import { placeName, placeParams } from "../labels";
import { Card } from "../parts/Card";
import { Table } from "../parts/Table";
import { amend, href, type Params } from "../route";

const drawnPaths = 6;

const nodes = (path: PathSeries) => (path.hops.map((hop) => hop.node ?? "?").join(" › ") || "not known") + (path.partial ? " (in part)" : "");

function pathLayers({ paths, path_count: all, traffic }: FlowSeries): Line[] {
  const layers = paths.slice(0, drawnPaths).map((path, i): Line => ({ label: `${i + 1}. ${nodes(path)}`, values: path.packets, tone: `series-${i}`, look: i % 2 ? "hatched" : "layer" }));
  if (all <= layers.length) return layers;
  const values = traffic.packets.map((n, i) => Math.max(layers.reduce((rest, layer) => rest - (layer.values[i] ?? 0), (n ?? 0) + (traffic.lost[i] ?? 0)), 0));
  return [...layers, { label: plural(all - layers.length, "more path"), values, tone: "quiet-0", look: "layer" }];
}

function SlowestHop({ path, range }: { path: PathSeries; range: Params }) {
  const [hop] = path.hops.filter((h) => h.node && h.delay_max_ns).toSorted((a, b) => (b.delay_max_ns ?? 0) - (a.delay_max_ns ?? 0));
  if (!hop) return <>–</>;
  return (
    <>
      <a href={href("/network", { ...placeParams(hop), ...range })}>{placeName(hop)}</a> {measured(hop.delay_max_ns, duration)}
    </>
  );
}

/** The flows that match, pooled, over time. */
export function FlowCharts({ series, range }: { series: FlowSeries; range: Params }) {
  const { traffic, paths } = series;
  const unmeasured = [series.heatmap.bands.length === 0 && "latency", !hasData(traffic.loss) && "loss"].filter(Boolean);
  return (
    <>
      <Card title="Over time" aside={unmeasured.length ? `The telemetry does not measure these flows' ${unmeasured.join(" or ")}` : "The flows that match, together"}>
        <ChartGroup axis={series.axis} onZoom={amend}>
          {series.heatmap.bands.length > 0 && <HeatChart series={series} />}
          {hasData(traffic.loss) && <Chart title="Loss" lines={[{ label: "lost", values: traffic.loss, tone: "broken", look: "area" }]} format={share} least={0.01} height={96} />}
          <Chart title="Rate" lines={[{ label: "delivered", values: traffic.bps, tone: "accent", look: "area" }]} format={rate} least={1000} height={110} />
          {paths.length > 0 && <Chart title="Paths" about={`packets in each ${duration(series.axis.step_ns)}`} lines={pathLayers(series)} format={count} least={4} />}
        </ChartGroup>
      </Card>
      {paths.length > 0 && (
        <Card title="Paths">
          <Table
            rows={paths}
            first={drawnPaths}
            unlisted={series.path_count - paths.length}
            columns={[
              { title: "Path", cell: (p) => `${paths.indexOf(p) + 1}. ${nodes(p)}` },
              { title: "Slowest hop", class: "extra", cell: (p) => <SlowestHop path={p} range={range} /> },
              { title: "Packets", class: "number", cell: (p) => count(p.total.packets) },
              { title: "p99", class: "number", cell: (p) => p99(p.total.delay) },
              { title: "Loss", class: "number", cell: (p) => measured(p.total.loss, share) },
            ]}
          />
        </Card>
      )}
    </>
  );
}
