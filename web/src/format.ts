// Numbers and times, in the words that the command line uses. Times are UTC.
import type { Delay, Span } from "./api/schema";

function threeDigits(value: number): string {
  return Math.abs(value) >= 999.5 ? count(value) : String(Number(value.toPrecision(3)));
}

function scaled(value: number, units: string[]): string {
  let i = 0;
  for (; Math.abs(value) >= 999.5 && i < units.length - 1; i++) value /= 1000;
  return threeDigits(value) + units[i];
}

export function duration(ns: number): string {
  const s = Math.round(ns / 1e9);
  if (s < 100) return ns === 0 ? "0" : scaled(ns, ["ns", "µs", "ms", "s"]);
  const [big, small, units] =
    s < 3600 ? [s / 60, s % 60, "ms"] : s < 86400 ? [s / 3600, (s % 3600) / 60, "hm"] : [s / 86400, (s % 86400) / 3600, "dh"];
  return `${Math.floor(big)}${units[0]}${small >= 1 ? `${Math.floor(small)}${units[1]}` : ""}`;
}

export const rate = (bps: number): string => (bps === 0 ? "0" : scaled(bps, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]));
export const bytes = (n: number): string => scaled(n, ["B", "kB", "MB", "GB", "TB"]);
export const share = (part: number): string => (part > 0 && part < 1e-5 ? "<0.001%" : `${threeDigits(part * 100)}%`);
export const count = (n: number): string => Math.round(n).toLocaleString("en-US");
export const plural = (n: number, noun: string): string => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** A dash stands for what was not measured, which is not zero. */
export const measured = (value: number | null | undefined, format: (n: number) => string): string => (value == null ? "–" : format(value));

/** A p99 needs a hundred packets, or it is only the maximum under another name. */
export const p99 = (delay?: Delay): string => measured(delay && delay.count >= 100 ? delay.p99_ns : undefined, duration);

/** The server writes for terminals. */
export const typeset = (text: string): string => text.replaceAll(" -> ", " → ").replaceAll(/(?<=[ (][\d.]+)us\b/g, "µs");

export const seconds = (time: string): number => Date.parse(time) / 1000;
export const iso = (t: number): string => new Date(Math.round(t * 1000)).toISOString();
export const length = (span: Span): number => seconds(span.end) - seconds(span.start);

/** Input with no wall clock counts from the Unix epoch, and anything before 1990 is such an offset. */
export const isOffset = (t: number): boolean => t < 631152000;

export function clock(t: number, decimals = 0): string {
  return isOffset(t) ? `+${t.toFixed(decimals)}s` : iso(t).slice(11, decimals ? 20 + decimals : 19);
}

export function moment(t: number, decimals = 0): string {
  return isOffset(t) ? clock(t, Math.max(decimals, 2)) : `${iso(t).slice(0, 10)} ${clock(t, decimals)}`;
}

export function period(span: Span, decimals = 0): string {
  const [start, end] = [seconds(span.start), seconds(span.end)];
  if (isOffset(start)) return `${moment(start)} to ${moment(end)}`;
  const sameDay = iso(start).slice(0, 10) === iso(end).slice(0, 10);
  return `${moment(start, decimals)} to ${(sameDay ? clock : moment)(end, decimals)} UTC`;
}

export const widen = (span: Span, margin: number): { since: string; until: string } => ({
  since: iso(Math.max(seconds(span.start) - margin, 0)),
  until: iso(seconds(span.end) + margin),
});
