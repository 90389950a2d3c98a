import type { Link } from "../api/schema";
import { duration, rate, share } from "../format";

/** One way to colour links. Each step begins a worse level. */
export interface Metric {
  title: string;
  value: (link: Link) => number | undefined;
  format: (value: number) => string;
  steps: [number, number, number];
  legend: [string, string, string, string];
}

export const metricNames = { delay: "Delay", loss: "Loss", load: "Load" };

function stepped(title: string, value: Metric["value"], format: Metric["format"], steps: Metric["steps"]): Metric {
  const [a, b, c] = steps;
  return { title, value, format, steps, legend: [`< ${format(a)}`, `≥ ${format(a)}`, `≥ ${format(b)}`, `≥ ${format(c)}`] };
}

export function metricOf(name: keyof typeof metricNames, links: Link[]): Metric {
  if (name === "delay") return stepped("Longest delay", (l) => l.delay_max_ns, duration, [1e5, 2e6, 1e7]);
  if (name === "loss") {
    const loss = stepped("Loss", (l) => (l.packets || l.drops ? l.loss : undefined), share, [Number.MIN_VALUE, 0.001, 0.01]);
    // Not all telemetry can see loss, so none is not called 0%.
    return { ...loss, format: (part) => (part ? share(part) : "none seen"), legend: ["none seen", "some", loss.legend[2], loss.legend[3]] };
  }
  if (links.some((l) => l.load !== undefined)) return stepped("Mean load", (l) => l.load, share, [0.25, 0.6, 0.85]);
  // With no port speeds, links can only be held against each other.
  const most = links.reduce((bps, l) => Math.max(bps, l.bps ?? 0), 1);
  return stepped("Mean rate", (l) => l.bps, rate, [most * 0.25, most * 0.6, most * 0.85]);
}

/** From 0 to 3, or -1 for a link that was not measured. */
export function levelOf(metric: Metric, link: Link): number {
  const value = metric.value(link);
  return value === undefined ? -1 : metric.steps.filter((step) => value >= step).length;
}
