import { type Params, search } from "../route";
import { Store } from "../store";
import type * as api from "./schema";

export type Answers = {
  status: api.Status;
  slos: api.SLOs;
  incidents: api.Incidents;
  flows: api.Flows;
  "flows/series": api.FlowSeries;
  drops: api.Drops;
  loops: api.Loops;
  bursts: api.Bursts;
  ecmp: api.ECMP;
  pauses: api.Pauses;
  diff: api.Diff;
  links: api.Links;
  "links/series": api.LinkSeries;
  journeys: api.Journeys;
  doctor: api.Doctor;
  session: api.Session;
} & Record<`incidents/${string}/timeline`, api.Timeline>;

/** A refusal by the server, or with status 0 a failure to reach it. */
export class Failure extends Error {
  readonly status: number;
  readonly problem: api.Problem;

  constructor(status: number, problem: api.Problem) {
    super(problem.error);
    this.status = status;
    this.problem = problem;
  }
}

export const failureOf = (error: unknown): Failure => (error instanceof Failure ? error : new Failure(0, { error: String(error) }));

/** Undefined until the server has said whether it wants a token. */
export const session = new Store<api.Session | undefined>(undefined);

/** The URL is relative, so that the page works under a proxy's prefix. */
export async function request<T>(url: string, init?: RequestInit): Promise<T> {
  const response = await fetch(url, init).catch(() => {
    throw new Failure(0, { error: "the collector does not answer" });
  });
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok && body !== undefined) return body as T;
  if (response.status === 401) session.set({ required: true, signed_in: false });
  const explained = typeof body === "object" && body !== null && "error" in body;
  throw new Failure(response.status, explained ? (body as api.Problem) : { error: `the server answered ${response.status}, without JSON` });
}

export function ask<Q extends keyof Answers>(question: Q, params: Params = {}, signal?: AbortSignal): Promise<Answers[Q]> {
  return request(`api/v1/${question}${search(params)}`, { signal });
}

export async function signIn(token: string): Promise<void> {
  const headers = { "Content-Type": "application/json" };
  session.set(await request("api/v1/session", { method: "POST", headers, body: JSON.stringify({ token }) }));
}

export async function signOut(): Promise<void> {
  session.set(await request("api/v1/session", { method: "DELETE" }));
}
