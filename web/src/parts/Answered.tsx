import type { ComponentChildren } from "preact";
import type { Answer } from "../api/answer";
import type { Failure } from "../api/client";
import { sentence } from "../format";
import { amended } from "../route";

function Advice({ failure }: { failure: Failure }) {
  const { param } = failure.problem;
  if (failure.status === 0) return <>Check that hopsight is still running. This page keeps trying.</>;
  if (failure.status === 404) return <a href="#/incidents">See the incidents that are still in history.</a>;
  if (failure.status >= 500) return <>Try a shorter range. The collector's log may say more.</>;
  if (param === "since" || param === "until") return <a href={amended({ since: undefined, until: undefined })}>Reset the range.</a>;
  if (param === "node" || param === "port") return <a href={amended({ node: undefined, port: undefined, next: undefined })}>Clear the selection.</a>;
  return param ? <a href={amended({ [param]: undefined })}>Clear the {param}.</a> : null;
}

export function FailureNotice({ failure, stale }: { failure: Failure; stale?: boolean }) {
  return (
    <p class="notice failure" role="alert">
      <b>{sentence(failure.message)}</b> {stale && "What follows is out of date. "}
      <Advice failure={failure} />
    </p>
  );
}

/** Shows an answer, or why there is none yet. */
export function Answered<T>({ answer, children }: { answer: Answer<T>; children: (data: T) => ComponentChildren }) {
  const { data, failure, pending } = answer;
  return (
    <>
      {failure && <FailureNotice failure={failure} stale={data !== undefined} />}
      {data !== undefined && (
        <div class={`answer ${failure ? "stale" : ""}`} aria-busy={pending}>
          {children(data)}
        </div>
      )}
      {data === undefined && !failure && (
        <p class="empty" role="status" aria-busy="true">
          Reading history… A shorter range is quicker.
        </p>
      )}
    </>
  );
}
