import { useEffect, useState } from "preact/hooks";
import type { Incident, Span } from "../api/schema";
import { tickSteps } from "../charts/axis";
import { iso, length, period, seconds } from "../format";
import { adjust, amended } from "../route";

const maxStops = 60;

const stepOf = (range: Span) => tickSteps.find((step) => step >= 0.5 && length(range) / step <= maxStops) ?? length(range);

/** The range, less the time before history begins. */
export function recorded(range: Span, history?: Span): Span {
  const later = history && seconds(history.start) > seconds(range.start) && seconds(history.start) < seconds(range.end);
  return later ? { start: history.start, end: range.end } : range;
}

/** The slice of the range that begins at `at`, if that is a time. */
export function sliceAt(range: Span, at?: string): Span | undefined {
  const start = seconds(at ?? "");
  return Number.isNaN(start) ? undefined : { start: iso(start), end: iso(start + stepOf(range)) };
}

/** The last stop of the slider is the whole range. */
export function TimeSlider({ range, at, incidents }: { range: Span; at?: string; incidents: Incident[] }) {
  const step = stepOf(range);
  const first = Math.floor(seconds(range.start) / step) * step;
  const stops = Math.max(Math.ceil((seconds(range.end) - first) / step), 1);
  const stopOf = (time: string) => Math.min(Math.max(Math.floor((seconds(time) - first) / step + 1e-4), 0), stops - 1);
  // The thumb moves at once, and the question waits until it rests.
  const [held, setHeld] = useState<{ at?: string }>();
  useEffect(() => {
    const timer = held && setTimeout(() => adjust({ at: held.at }), 120);
    return () => clearTimeout(timer);
  }, [held]);
  useEffect(() => setHeld(undefined), [at]);
  const slice = sliceAt(range, held ? held.at : at);
  const text = slice ? period(slice, step < 1 ? 1 : 0) : "The whole range";
  return (
    <div class="slider">
      <div>
        <input
          type="range"
          aria-label="Time"
          aria-valuetext={text}
          min={0}
          max={stops}
          value={slice ? stopOf(slice.start) : stops}
          onInput={({ currentTarget: { valueAsNumber: stop } }) => setHeld({ at: stop < stops ? iso(first + stop * step) : undefined })}
        />
        <div class="marks">
          {incidents.map(({ id, start }) => (
            <a key={id} href={amended({ at: iso(first + stopOf(start) * step) })} style={{ left: `${(stopOf(start) / stops) * 100}%` }} aria-label={`Go to the start of incident ${id}`} title={`Incident ${id}`}>
              ▲
            </a>
          ))}
        </div>
      </div>
      <output>{text}</output>
    </div>
  );
}
