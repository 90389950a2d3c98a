import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { contact } from "../api/live";
import type { Span } from "../api/schema";
import { period } from "../format";
import { amend, amended, type Params } from "../route";
import { useStore } from "../store";

const presets: Record<string, string> = { "1m": "minute", "5m": "5 minutes", "15m": "15 minutes", "1h": "hour", "6h": "6 hours", "1d": "day", "7d": "7 days" };

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · hopsight`;
  }, [title]);
}

/** Copies the view's URL with its range fixed, since "the last hour" means something else tomorrow. */
function CopyLink({ range }: { range?: Span }) {
  const [said, say] = useState("");
  const copy = async () => {
    const url = new URL(amended(range ? { since: range.start, until: range.end } : {}), location.href).href;
    try {
      await navigator.clipboard.writeText(url);
      say("Copied");
    } catch {
      // Browsers keep the clipboard from pages without TLS.
      location.assign(url);
      say("Copy the address bar");
    }
    setTimeout(() => say(""), 3000);
  };
  return (
    <button onClick={() => void copy()} aria-live="polite">
      {said || "Copy link"}
    </button>
  );
}

function RangePicker({ params, range, usual }: { params: Params; range?: Span; usual: string }) {
  const menuRef = useRef<HTMLDetailsElement>(null);
  const capture = useStore(contact) === "capture";
  useEffect(() => {
    const dismiss = (event: Event) => {
      const details = menuRef.current;
      const away = event instanceof KeyboardEvent ? event.key === "Escape" : !details?.contains(event.target as Node);
      if (details?.open && away) details.open = false;
    };
    for (const name of ["pointerdown", "keydown"]) addEventListener(name, dismiss);
    return () => ["pointerdown", "keydown"].forEach((name) => removeEventListener(name, dismiss));
  }, []);
  const pick = (since?: string, until?: string) => {
    amend({ since, until, at: undefined, cursor: undefined });
    if (menuRef.current) menuRef.current.open = false;
  };
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    pick((form.get("since") as string).trim(), (form.get("until") as string).trim());
  };
  const whole = capture && usual.startsWith("Last") ? "Whole capture" : usual;
  const preset = !params.until && Object.hasOwn(presets, params.since ?? "") && presets[params.since ?? ""];
  const label = !params.since && !params.until ? whole : preset ? `Last ${preset}` : range ? period(range) : "Custom range";
  return (
    <details class="range" ref={menuRef}>
      <summary aria-label={`Time range: ${label}`}>{label}</summary>
      <div>
        <div class="presets">
          {!whole.startsWith("Last") && <button onClick={() => pick()}>{whole}</button>}
          {Object.entries(presets).map(([since, name]) => (
            <button key={since} onClick={() => pick(since)}>
              Last {name}
            </button>
          ))}
        </div>
        <form onSubmit={submit} key={`${params.since} ${params.until}`}>
          <label>
            From <input name="since" defaultValue={params.since} placeholder="02:10, 30m, 2026-01-05 02:10" />
          </label>
          <label>
            To <input name="until" defaultValue={params.until} placeholder="now" />
          </label>
          <button class="primary">Apply (UTC)</button>
        </form>
      </div>
    </details>
  );
}

interface Props {
  title: string;
  params: Params;
  /** The time that the view's answer covers. */
  range?: Span;
  /** What the view covers when the URL gives no range. */
  usual?: string;
  children?: ComponentChildren;
}

export function Toolbar({ title, params, range, usual = "Last 15 minutes", children }: Props) {
  useTitle(title);
  return (
    <div class="toolbar">
      <h1>{title}</h1>
      {children}
      <div class="tools">
        <RangePicker params={params} range={range} usual={usual} />
        <CopyLink range={range && range.start !== range.end ? range : undefined} />
      </div>
    </div>
  );
}
