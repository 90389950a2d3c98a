// The frame of every chart: uPlot's axes, cursor and zoom. A group of charts
// shares one time axis and one cursor.
import { type ComponentChildren, createContext } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Axis, Span } from "../api/schema";
import { iso, moment, seconds } from "../format";
import { useWidth } from "../parts/width";
import type { Params } from "../route";
import { useStore } from "../store";
import { colour, theme } from "../theme";
import { tickLabel, tickSteps, type Times, timesOf } from "./axis";

interface Group {
  times: Times;
  /** The point under the cursor. */
  point?: number;
  setPoint: (point?: number) => void;
  marked?: Span;
  onZoom?: (range: Params) => void;
}

const GroupContext = createContext<Group>({ times: { start: 0, end: 1, step: 1, points: 1 }, setPoint: () => undefined });

export const useGroup = (): Group => useContext(GroupContext);

export function ChartGroup({ axis, marked, onZoom, children }: Pick<Group, "marked" | "onZoom"> & { axis: Axis; children: ComponentChildren }) {
  const [point, setPoint] = useState<number>();
  const times = timesOf(axis);
  const hint = onZoom ? "Point at a chart to read it, and drag to zoom." : "Point at a chart to read it.";
  return (
    <GroupContext.Provider value={{ times, point, setPoint, marked, onZoom }}>
      <div class="charts">
        {children}
        <p class="hint">
          {point === undefined ? `${marked ? "The shaded band is the incident. " : ""}${hint}` : `At ${moment(times.start + point * times.step, 1)}`}
        </p>
      </div>
    </GroupContext.Provider>
  );
}

export interface Drawing {
  /** The top of the scale, which starts at 0. */
  top: number;
  format: (value: number) => string;
  /** Where the scale's ticks go, if not at round numbers. */
  ticks?: number[];
  data?: { x: number[]; y: (number | null)[][]; series: () => uPlot.Series[] };
  paint?: (plot: uPlot) => void;
}

const font = '11px system-ui, "Liberation Sans", sans-serif';

function shade(plot: uPlot, span: Span): void {
  const { left, top, width, height } = plot.bbox;
  const [from = 0, to = 0] = [span.start, span.end].map((t) => plot.valToPos(seconds(t), "x", true));
  if (to < left || from > left + width) return;
  plot.ctx.fillStyle = colour("band");
  plot.ctx.fillRect(Math.max(from, left), top, Math.max(Math.min(to, left + width) - Math.max(from, left), 2), height);
}

function options(width: number, height: number, now: () => { drawing: Drawing; group: Group }): uPlot.Options {
  const axis = { font, stroke: colour("muted"), grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false } };
  const aside = (draw: (plot: uPlot) => void) => (plot: uPlot) => {
    plot.ctx.save();
    draw(plot);
    plot.ctx.restore();
  };
  return {
    width,
    height,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { x: false, y: false, points: { show: false }, drag: { x: Boolean(now().group.onZoom), setScale: false, dist: 6 } },
    scales: {
      x: { time: false, range: () => [now().group.times.start, now().group.times.end] },
      y: { range: () => [0, now().drawing.top] },
    },
    axes: [
      { ...axis, size: 24, gap: 6, space: 76, incrs: tickSteps, values: (_plot, ticks, _axis, _space, step) => ticks.map((t) => tickLabel(t, step)) },
      { ...axis, size: 74, gap: 6, space: 26, ...(now().drawing.ticks && { splits: () => now().drawing.ticks ?? [] }), values: (_plot, ticks) => ticks.map(now().drawing.format) },
    ],
    series: [{}, ...(now().drawing.data?.series() ?? [{ points: { show: false } }])],
    hooks: {
      drawAxes: [
        aside((plot) => {
          const { marked } = now().group;
          if (marked) shade(plot, marked);
        }),
      ],
      draw: [aside((plot) => now().drawing.paint?.(plot))],
      setSelect: [
        (plot) => {
          const { left, width: dragged } = plot.select;
          const [since, until] = [plot.posToVal(left, "x"), plot.posToVal(left + dragged, "x")];
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (until - since >= 0.01) now().group.onZoom?.({ since: iso(since), until: iso(until) });
        },
      ],
    },
  };
}

/** `shape` changes when the drawing's series do, since a uPlot cannot be given others. */
export function Plot({ drawing, shape, height, label }: { drawing: Drawing; shape: string; height: number; label: string }) {
  const group = useGroup();
  const { times, point, setPoint } = group;
  const box = useRef<HTMLDivElement>(null);
  const plotRef = useRef<uPlot | undefined>(undefined);
  const latestRef = useRef({ drawing, group });
  useLayoutEffect(() => {
    latestRef.current = { drawing, group };
  });
  const width = useWidth(box);
  const palette = useStore(theme);

  useLayoutEffect(() => {
    if (!box.current || !width) return undefined;
    const made = new uPlot(options(width, height, () => latestRef.current), undefined, box.current);
    made.over.append(Object.assign(document.createElement("div"), { className: "cursor", hidden: true }));
    made.over.addEventListener("pointermove", (event) => {
      const { times: axis, setPoint: move } = latestRef.current.group;
      const across = (event.clientX - made.over.getBoundingClientRect().left) / made.over.clientWidth;
      move(Math.min(Math.max(Math.floor(across * axis.points), 0), axis.points - 1));
    });
    made.over.addEventListener("mouseleave", () => latestRef.current.group.setPoint(undefined));
    plotRef.current = made;
    return () => made.destroy();
  }, [width, height, palette, shape]);

  useLayoutEffect(() => {
    plotRef.current?.setData(drawing.data ? [drawing.data.x, ...drawing.data.y] : [[times.start, times.end], [0, 0]]);
  }, [drawing, times.start, times.end, width, height, palette, shape]);

  useLayoutEffect(() => {
    const cursor = box.current?.querySelector<HTMLElement>(".cursor");
    if (!cursor) return;
    cursor.hidden = point === undefined;
    cursor.style.left = `${(((point ?? 0) + 0.5) / times.points) * 100}%`;
  });

  const onKeyDown = (event: KeyboardEvent) => {
    const stride = event.shiftKey ? 10 : 1;
    const from = point ?? Math.floor(times.points / 2);
    const to = { ArrowLeft: from - stride, ArrowRight: from + stride, Home: 0, End: times.points - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    setPoint(Math.min(Math.max(to, 0), times.points - 1));
  };
  return (
    <div
      class="plot"
      ref={box}
      style={{ height: `${height}px` }}
      role="slider"
      tabIndex={0}
      aria-label={`${label}: time cursor`}
      aria-valuemin={0}
      aria-valuemax={times.points - 1}
      aria-valuenow={point ?? 0}
      aria-valuetext={moment(times.start + (point ?? 0) * times.step, 1)}
      onKeyDown={onKeyDown}
      onBlur={() => setPoint(undefined)}
    />
  );
}
