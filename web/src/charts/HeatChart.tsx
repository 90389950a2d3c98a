import { useMemo } from "preact/hooks";
import type uPlot from "uplot";
import type { FlowSeries } from "../api/schema";
import { count, duration, measured } from "../format";
import { colour } from "../theme";
import { peak, timesOf } from "./axis";
import { type Drawing, Plot, useGroup } from "./Plot";

/** A few round delays between the first edge and the last. */
function roundDelays(edges: number[]): number[] {
  const [low = 0, high = 0] = [edges[0], edges.at(-1)];
  const within = (factors: number[]) => Array.from({ length: 13 }, (_, power) => factors.map((f) => f * 10 ** power)).flat().filter((ns) => ns >= low && ns <= high);
  const choices = [within([1]), within([1, 2, 5])];
  return choices.find((delays) => delays.length >= 3) ?? [low, high];
}

/** The scale counts bands, which rise on a log scale. */
function draw({ heatmap, axis }: FlowSeries, most: number): Drawing {
  const { start, step } = timesOf(axis);
  const paint = (plot: uPlot) => {
    const x = (i: number) => Math.round(plot.valToPos(start + i * step, "x", true));
    const y = (band: number) => Math.round(plot.valToPos(band, "y", true));
    plot.ctx.fillStyle = colour("accent");
    heatmap.bands.forEach((packets, band) =>
      packets.forEach((n, i) => {
        if (!n) return;
        // One slow packet among millions must still show.
        plot.ctx.globalAlpha = 0.22 + 0.78 * (Math.log1p(n) / Math.log1p(most));
        plot.ctx.fillRect(x(i), y(band + 1), x(i + 1) - x(i), Math.max(y(band) - y(band + 1), 1));
      }),
    );
  };
  const edges = heatmap.edges_ns;
  const round = roundDelays(edges);
  const ticks = round.map((ns) => {
    const band = edges.findLastIndex((edge, i) => edge <= ns && i < edges.length - 1);
    const [low = 0, high = 1] = edges.slice(band);
    return band + (ns - low) / (high - low);
  });
  return { top: Math.max(heatmap.bands.length, 4), ticks, format: (tick) => measured(round[ticks.indexOf(tick)], duration), paint };
}

export function HeatChart({ series }: { series: FlowSeries }) {
  const { point } = useGroup();
  const most = useMemo(() => Math.max(1, ...series.heatmap.bands.map((band) => peak(band) ?? 0)), [series]);
  const drawing = useMemo(() => draw(series, most), [series, most]);
  return (
    <figure class="chart">
      <figcaption>
        <b>Latency</b> {series.total.measured}
      </figcaption>
      <span class="reading">{point === undefined ? "overall" : "at cursor"}</span>
      <Plot drawing={drawing} shape="heat" height={190} label="Latency heat map" />
      <ul class="legend">
        {(["max_ns", "p99_ns", "p95_ns", "p50_ns"] as const).map((key) => (
          <li key={key}>
            <span>{key.slice(0, 3)}</span>
            <b>{measured(point === undefined ? series.total.delay?.[key] : series.traffic[key][point], duration)}</b>
          </li>
        ))}
        <li class="ramp">
          1 <i /> {count(most)} packets
        </li>
      </ul>
    </figure>
  );
}
