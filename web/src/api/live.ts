// The collector's event stream: its pulse, and word of incidents.
import { Store } from "../store";
import { ask } from "./client";
import type { Incident, Tick } from "./schema";

/** Ticks come every second, so after this long the page is out of date. */
const silenceMs = 6000;

/** "polling" is a server that answers, but whose stream is full or held up by a proxy. */
export const contact = new Store<"connecting" | "live" | "capture" | "polling" | "lost">("connecting");
export const tick = new Store<Tick | undefined>(undefined);
/** The incident that last opened, changed or closed. */
export const lastIncident = new Store<Incident | undefined>(undefined);

/** Listens until the function that it returns is called. */
export function listen(): () => void {
  let source: EventSource | undefined;
  let watchdog: number | undefined;

  const stop = () => {
    source?.close();
    clearTimeout(watchdog);
  };
  const expectTick = () => {
    clearTimeout(watchdog);
    watchdog = window.setTimeout(() => {
      const last = tick.value;
      ask("session", {}, AbortSignal.timeout(silenceMs / 2)).then(
        () => {
          if (tick.value !== last) return;
          tick.set(undefined);
          contact.set("polling");
        },
        () => tick.value === last && contact.set("lost"),
      );
      open();
    }, silenceMs);
  };
  // A browser has six connections to a server, so hidden tabs give theirs up.
  const open = () => {
    stop();
    if (document.hidden) return;
    source = new EventSource("api/v1/stream");
    source.addEventListener("tick", (event: MessageEvent<string>) => {
      const next = JSON.parse(event.data) as Tick;
      tick.set(next);
      contact.set(next.now ? "live" : "capture");
      expectTick();
    });
    source.addEventListener("incident", (event: MessageEvent<string>) => lastIncident.set(JSON.parse(event.data) as Incident));
    expectTick();
  };

  open();
  document.addEventListener("visibilitychange", open);
  return () => {
    stop();
    document.removeEventListener("visibilitychange", open);
  };
}
