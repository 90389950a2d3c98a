import type { ComponentChildren } from "preact";
import { typeset } from "../format";
import { type Mark, StateMark } from "./State";

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside && <div class="aside">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

/** The answer that a view leads with. */
export function Verdict({ state, title, children }: { state: Mark; title: string; children?: ComponentChildren }) {
  return (
    <section class={`verdict ${state}`} aria-label="Verdict">
      <StateMark state={state} />
      <div>
        <p class="lead">{typeset(title)}</p>
        {children}
      </div>
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Bullets({ of }: { of: string[] }) {
  if (of.length === 0) return null;
  return (
    <ul class="bullets">
      {of.map((text, i) => (
        <li key={i}>{typeset(text)}</li>
      ))}
    </ul>
  );
}

export function Warnings({ of }: { of: string[] }) {
  return (
    <>
      {of.map((text) => (
        <p key={text} class="notice">
          <b>Note:</b> {text}
        </p>
      ))}
    </>
  );
}
