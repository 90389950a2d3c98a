import type { State } from "../api/schema";

/** What is noted was seen, and is neither good nor bad in itself. */
export type Mark = State | "noted";

const shapes: Record<Mark, string> = {
  noted: "M8 3v6M8 12.8v.1",
  met: "M3 8.5l3.3 3.2L13 4.8",
  broken: "M4 4l8 8M12 4l-8 8",
  unknown: "M5.2 5.8a2.8 2.8 0 1 1 4.2 2.4C8.5 8.7 8 9.2 8 10.2M8 13.2v.1",
};

/** Each state has its own shape as well as its own colour. */
export function StateMark({ state }: { state: Mark }) {
  return (
    <span class={`mark ${state}`} aria-hidden="true">
      <svg class="icon" viewBox="0 0 16 16">
        <path d={shapes[state]} />
      </svg>
    </span>
  );
}

export function StateBadge({ state, label }: { state: State; label?: string }) {
  return (
    <span class={`state ${state}`}>
      <StateMark state={state} />
      {label ?? state}
    </span>
  );
}
