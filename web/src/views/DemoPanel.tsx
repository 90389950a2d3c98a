import { useEffect, useState } from "preact/hooks";
import { failureOf, request } from "../api/client";
import { lastIncident } from "../api/live";
import { seconds, sentence } from "../format";
import { incidentHref } from "../incident/IncidentList";
import { causes, placeName } from "../labels";
import { useStore } from "../store";

interface Fault {
  name: string;
  title: string;
  about: string;
}

interface Panel {
  faults: Fault[];
  wait_ns: number;
}

/** The demo's buttons. It says what was truly done beside what the collector made of it. */
export function DemoPanel() {
  const [panel, setPanel] = useState<Panel>({ faults: [], wait_ns: 0 });
  const [done, setDone] = useState<{ fault: Fault; at: number }>();
  const [problem, setProblem] = useState("");
  const incident = useStore(lastIncident);
  const fail = (error: unknown) => setProblem(sentence(failureOf(error).message));
  useEffect(() => {
    request<Panel>("demo/faults").then(setPanel, fail);
  }, []);
  useEffect(() => {
    const timer = panel.wait_ns ? setTimeout(() => setPanel({ ...panel, wait_ns: 0 }), panel.wait_ns / 1e6) : undefined;
    return () => clearTimeout(timer);
  }, [panel]);
  const inject = (fault: Fault) => {
    if (panel.wait_ns) return;
    setProblem("");
    request<Panel>(`demo/faults/${fault.name}`, { method: "POST" }).then((next) => {
      setPanel(next);
      setDone({ fault, at: Date.now() / 1000 });
    }, fail);
  };
  const found = done && incident && seconds(incident.end) >= done.at ? incident : undefined;
  return (
    <section class="demo" aria-label="Demo">
      <div>
        <b>Simulated network. Break it:</b>
        {panel.faults.map((fault) => (
          <button key={fault.name} title={fault.about} aria-disabled={panel.wait_ns > 0} onClick={() => inject(fault)}>
            {fault.title}
          </button>
        ))}
        <p role="status">
          {problem || (done && `Injected: ${done.fault.about}. `)}
          {!problem && done && !found && "Waiting for a diagnosis…"}
          {!problem && found && (
            <a href={incidentHref(found.id)}>
              Diagnosed: {causes[found.cause].toLowerCase()} at {placeName(found.at)}
            </a>
          )}
        </p>
      </div>
    </section>
  );
}
