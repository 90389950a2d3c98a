import type { Axis, Series } from "../api/schema";
import { clock, iso, isOffset, seconds } from "../format";

/** An answer's time axis in seconds. */
export interface Times {
  start: number;
  end: number;
  step: number;
  points: number;
}

export function timesOf(axis: Axis): Times {
  const [start, step] = [seconds(axis.start), axis.step_ns / 1e9];
  return { start, step, points: axis.points, end: start + step * axis.points };
}

const day = 86400;

export const tickSteps = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].concat(
  [1, 2, 7, 14, 30, 90, 365, 3650].map((days) => days * day),
);

export function tickLabel(t: number, step: number): string {
  if (step < 60 || isOffset(t)) return clock(t, step < 0.1 ? 2 : step < 1 ? 1 : 0);
  return t % day === 0 ? iso(t).slice(5, 10) : clock(t).slice(0, 5);
}

export function peak(values: Series): number | null {
  return values.reduce((most, v) => (v !== null && (most === null || v > most) ? v : most), null);
}

export const hasData = (values: Series): boolean => values.some((v) => v !== null);

/** Runs of equal values, as [first point, length, value]. */
export function runs<T>(values: T[]): [number, number, T][] {
  const out: [number, number, T][] = [];
  values.forEach((value, i) => {
    const last = out.at(-1);
    if (last && last[2] === value) last[1]++;
    else out.push([i, 1, value]);
  });
  return out;
}
