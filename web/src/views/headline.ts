import type { Standing, State, Status } from "../api/schema";
import { count, plural } from "../format";

function names(slos: Standing[]): string {
  return slos.length > 3 ? plural(slos.length, "objective") : new Intl.ListFormat("en").format(slos.map((s) => s.name));
}

/**
 * The overview in one sentence. `present` is each objective now, for a view
 * that runs up to the present. It is never "met" unless the server says so.
 */
export function headline(status: Status, present?: Standing[]): { state: State; title: string } {
  const slos = present ?? status.slos;
  const [broken, unknown] = [slos.filter((s) => s.state === "broken"), slos.filter((s) => s.state === "unknown")];
  const open = status.incidents.filter((incident) => incident.open).length;
  const { senders, silent } = status.telemetry;
  if (broken.length) return { state: "broken", title: `${names(broken)} ${present ? `${broken.length > 1 ? "are" : "is"} broken now` : "broke"}.` };
  if (present && open) return { state: "broken", title: `${plural(open, "incident")} ${open > 1 ? "are" : "is"} open.` };
  if (!status.history.span) return { state: "unknown", title: status.live ? "No telemetry has arrived yet." : "The capture holds no telemetry." };
  if (present && senders > 0 && silent === senders) return { state: "unknown", title: "Cannot tell: every sender has gone silent." };
  if (status.state === "broken") {
    const earlier = status.slos.filter((s) => s.state === "broken");
    const what = earlier.length ? `${names(earlier)} broke` : `There ${status.incidents.length > 1 ? "were" : "was"} ${plural(status.incidents.length, "incident")}`;
    if (!present || !slos.length) return { state: "broken", title: `${what} in this range.` };
    return { state: "broken", title: `${what} earlier. ${unknown.length ? `Now ${names(unknown)} cannot be judged` : "Every objective is met now"}.` };
  }
  if (unknown.length) return { state: "unknown", title: `${names(unknown)} cannot be judged.` };
  if (status.state === "unknown") return { state: "unknown", title: "Nothing is known to have broken, but there is too little telemetry for this range." };
  if (!slos.length) return { state: "met", title: "No drop, loop or lasting queue was found. With no objectives set, delay is not judged." };
  const all = slos.length > 1 ? `All ${count(slos.length)} objectives` : names(slos);
  return { state: "met", title: `${all} ${present ? (slos.length > 1 ? "are" : "is") : slos.length > 1 ? "were" : "was"} met.` };
}
