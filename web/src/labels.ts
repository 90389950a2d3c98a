// What flows, places and causes are called.
import type { Cause, FlowLabel, PlaceLabel } from "./api/schema";

export const causes: Record<Cause, string> = {
  contention: "Contention",
  "slow-hop": "Slow hop",
  drop: "Reported drop",
  blackhole: "Black hole",
  "lossy-link": "Lossy link",
  loop: "Loop",
  "path-change": "Path change",
  unknown: "Unknown cause",
};

/** A bare number means nothing in a sentence. */
export const spoken = (noun: string, name: string): string => (/^\d+$/.test(name) ? `${noun} ${name}` : name);

export function placeName(at: PlaceLabel): string {
  if (!at.node) return "an unknown place";
  return spoken("node", at.node) + (at.port ? ` ${spoken("port", at.port)}` : "") + (at.next ? ` → ${spoken("node", at.next)}` : "");
}

/** The parameters that select a place in the API, and in this page's URLs. */
export function placeParams(at: PlaceLabel): { node?: string; port?: string; next?: string } {
  return { node: at.node_id, port: at.port_id?.toString(), next: at.port_id === undefined ? at.next_id : undefined };
}

export const placeKey = (at: PlaceLabel): string => `${at.node_id}/${at.port_id}/${at.next_id}`;

function endpoint(address = "", port?: number): string {
  if (!port) return address;
  return address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
}

export function flowAddresses(f: FlowLabel): string {
  return `${endpoint(f.src, f.sport)} → ${endpoint(f.dst, f.dport)} ${f.proto ?? ""}`.trim();
}

export function flowName(f: FlowLabel): string {
  if (f.flow_id !== undefined) return `flow ${f.flow_id} (${spoken("node", f.src ?? "?")} → ${spoken("node", f.dst ?? "?")})`;
  if (!f.src) return "(no IP flow)";
  if (!f.src_name && !f.dst_name) return flowAddresses(f);
  return `${f.src_name ?? f.src} → ${f.dst_name ? f.dst_name + (f.dport ? `:${f.dport}` : "") : endpoint(f.dst, f.dport)}`;
}

/** Selects a flow that an incident names. Other answers come with a filter of their own. */
export function flowFilter(f: FlowLabel): string {
  if (f.flow_id !== undefined) return `flow ${f.flow_id}`;
  const terms = { "src host": f.src, "dst host": f.dst, proto: f.proto, "src port": f.sport, "dst port": f.dport };
  return Object.entries(terms).flatMap(([words, value]) => (value ? `${words} ${value}` : [])).join(" and ");
}
