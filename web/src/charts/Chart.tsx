import { useMemo } from "preact/hooks";
import uPlot from "uplot";
import type { Series } from "../api/schema";
import { count, measured } from "../format";
import { colour } from "../theme";
import { peak, type Times } from "./axis";
import { type Drawing, Plot, useGroup } from "./Plot";

export interface Line {
  label: string;
  values: Series;
  /** A colour of the style sheet. */
  tone: string;
  /** Layers are stacked, the first on top. Hatching tells a layer apart without colour. */
  look?: "line" | "dashed" | "dotted" | "area" | "layer" | "hatched";
  tag?: string;
}

export interface Limit {
  label: string;
  value: number;
}

const stacked = (line: Line) => line.look === "layer" || line.look === "hatched";

function hatching(ctx: CanvasRenderingContext2D, tone: string): CanvasPattern | string {
  const size = Math.round(7 * uPlot.pxRatio);
  const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const pen = tile.getContext("2d");
  if (!pen) return tone;
  pen.fillStyle = tone;
  pen.fillRect(0, 0, size, size);
  pen.strokeStyle = colour("hatch");
  pen.lineWidth = uPlot.pxRatio;
  pen.moveTo(0, size);
  pen.lineTo(size, 0);
  pen.stroke();
  return ctx.createPattern(tile, "repeat") ?? tone;
}

function styleOf(line: Line): uPlot.Series {
  const tone = colour(line.tone);
  const plain = { stroke: tone, width: 1.6, points: { show: false } };
  switch (line.look) {
    case "dashed":
      return { ...plain, width: 1.2, dash: [5, 3] };
    case "dotted":
      return { ...plain, width: 1.2, dash: [2, 2] };
    case "area":
      return { ...plain, fill: `${tone}30` };
    case "layer":
      return { ...plain, stroke: colour("surface"), width: 0.5, fill: tone };
    case "hatched":
      return { ...plain, stroke: colour("surface"), width: 0.5, fill: (plot) => hatching(plot.ctx, tone) };
    default:
      return plain;
  }
}

function drawLimit(plot: uPlot, limit: Limit): void {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const y = Math.round(plot.valToPos(limit.value, "y", true));
  ctx.strokeStyle = ctx.fillStyle = colour("ink");
  ctx.lineWidth = px;
  ctx.setLineDash([6 * px, 4 * px]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  ctx.font = `${11 * px}px system-ui, sans-serif`;
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  ctx.fillText(limit.label, bbox.left + 4 * px, y - 2 * px);
}

function draw(times: Times, lines: Line[], limits: Limit[], format: Drawing["format"], least: number): Drawing {
  // Each layer reaches down to 0, and the next is painted over it.
  const layers = lines.filter(stacked);
  const tops = layers.map((_, n) =>
    Array.from({ length: times.points }, (_unused, i) => layers.slice(n).reduce((sum, layer) => sum + (layer.values[i] ?? 0), 0)),
  );
  const over = lines.filter((line) => !stacked(line)).toReversed();
  const columns = [...tops, ...over.map((line) => line.values)];
  const highest = Math.max(least, ...columns.map((values) => peak(values) ?? 0));
  // A limit far above the data would flatten it.
  const near = limits.filter((limit) => limit.value <= highest * 50);
  // A point covers a whole step, so it is drawn at both ends of it.
  const x = Array.from({ length: times.points * 2 }, (_, i) => times.start + (Math.floor(i / 2) + (i % 2) * 0.999) * times.step);
  return {
    top: Math.max(highest * 1.08, ...near.map((limit) => limit.value * 1.22)),
    // Half a packet is not worth a label.
    format: (value) => (format === count && !Number.isInteger(value) ? "" : format(value)),
    data: { x, y: columns.map((values) => values.flatMap((v) => [v, v])), series: () => [...layers, ...over].map(styleOf) },
    paint: (plot) => near.forEach((limit) => drawLimit(plot, limit)),
  };
}

interface Props {
  title: string;
  about?: string;
  lines: Line[];
  format: (value: number) => string;
  limits?: Limit[];
  /** The scale reaches at least this high. */
  least?: number;
  height?: number;
}

function Legend({ lines, format }: Pick<Props, "lines" | "format">) {
  const { point } = useGroup();
  return (
    <ul class="legend">
      {lines.map((line, i) => (
        <li key={i}>
          <i class={line.look ?? "line"} style={{ color: `var(--${line.tone})` }} />
          <span title={line.label}>{line.label}</span>
          {line.tag && <em class={`tag ${line.tag}`}>{line.tag}</em>}
          <b>{measured(point === undefined ? peak(line.values) : line.values[point], format)}</b>
        </li>
      ))}
    </ul>
  );
}

export function Chart({ title, about, lines, format, limits, least = 1, height = 132 }: Props) {
  const { times, point } = useGroup();
  const { start, end, step, points } = times;
  const drawing = useMemo(
    () => draw({ start, end, step, points }, lines, limits ?? [], format, least),
    [start, end, step, points, lines, limits, format, least],
  );
  return (
    <figure class="chart">
      <figcaption>
        <b>{title}</b> {about}
      </figcaption>
      <span class="reading">{point === undefined ? "peak" : "at cursor"}</span>
      <Plot drawing={drawing} shape={lines.map((line) => `${line.tone} ${line.look}`).join()} height={height} label={title} />
      <Legend lines={lines} format={format} />
    </figure>
  );
}
