import { useEffect, useState } from "preact/hooks";
import { type Params, search } from "../route";
import { type Answers, ask, type Failure, failureOf } from "./client";

const refreshMs = 2000;
const retryMs = 5000;
/** A slow question is asked less often, so that an open page takes at most a tenth of a core. */
const restFactor = 10;

export interface Answer<T> {
  data?: T;
  failure?: Failure;
  /** True while data answers the question before this one. */
  pending: boolean;
}

export type Load<T> = (params: Params, signal: AbortSignal) => Promise<T>;

interface Options<T> {
  /** Whether the answer may yet change. By default, one with no end from a live collector may. */
  growing?: (data: T) => boolean;
  skip?: boolean;
}

/** Asks, and keeps asking while the answer may change. `name` tells one `load` from another. */
export function useLoaded<T extends { live: boolean }>(name: string, params: Params, load: Load<T>, options: Options<T> = {}): Answer<T> {
  const key = options.skip ? "" : name + search(params);
  const [state, setState] = useState<{ key: string; data?: T; failure?: Failure }>({ key: "" });
  useEffect(() => {
    if (!key) return undefined;
    const control = new AbortController();
    let timer: number | undefined;
    const later = (ms: number) => (timer = window.setTimeout(() => (document.hidden ? later(500) : void run()), ms));
    const run = async () => {
      const began = performance.now();
      try {
        const data = await load(params, control.signal);
        if (control.signal.aborted) return;
        setState({ key, data });
        if (data.live && (options.growing?.(data) ?? !params.until)) later(Math.max(refreshMs, restFactor * (performance.now() - began)));
      } catch (error) {
        if (control.signal.aborted) return;
        const failure = failureOf(error);
        setState((old) => ({ key, failure, data: old.key === key ? old.data : undefined }));
        if (failure.status === 0 || failure.status >= 500) later(retryMs);
      }
    };
    void run();
    return () => {
      control.abort();
      clearTimeout(timer);
    };
    // oxlint-disable-next-line react-hooks/exhaustive-deps -- the key stands for the rest
  }, [key]);
  if (!key) return { pending: false };
  return { data: state.data, failure: state.key === key ? state.failure : undefined, pending: state.key !== key };
}

export function useAnswer<Q extends Exclude<keyof Answers, "session">>(question: Q, params: Params, options?: Options<Answers[Q]>): Answer<Answers[Q]> {
  return useLoaded(question, params, (given, signal) => ask(question, given, signal), options);
}
