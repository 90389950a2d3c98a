// The page that `analyze --html` and `why --export` write. Its answers are in the file, and it asks nothing of any server.
import { render } from "preact";
import type { Incident, SLOs, Status, Timeline } from "./api/schema";
import { count, period, plural } from "./format";
import { IncidentDetail } from "./incident/IncidentDetail";
import { IncidentList } from "./incident/IncidentList";
import { Brand } from "./parts/Brand";
import { Card, Verdict, Warnings } from "./parts/Card";
import { Objectives } from "./parts/Objectives";
import { useTitle } from "./parts/Toolbar";
import { useRoute } from "./route";
import { ThemeButton } from "./theme";
import { headline } from "./views/headline";

interface Report {
  inputs: string[];
  status: Status;
  slos: SLOs;
  incidents: Incident[];
  /** By incident id. In a long report, only the first incidents have one. */
  timelines: Record<string, Timeline>;
  notices: string;
}

function Page({ report }: { report: Report }) {
  const { status, incidents, slos } = report;
  const { path } = useRoute();
  const incident = incidents.find(({ id }) => path === `/incidents/${id}`) ?? incidents[0];
  const timeline = incident && report.timelines[incident.id];
  const name = report.inputs.join(", ");
  useTitle(name);
  return (
    <>
      <header class="top">
        <div>
          <Brand />
          <span class="source">
            {name}
            {status.history.span && ` · ${period(status.range)}`}
            {status.input && ` · ${plural(status.input.records, "record")}, ${count(status.input.records_lost)} lost, ${count(status.input.rejected)} rejected`}
          </span>
          <ThemeButton />
        </div>
      </header>
      <main>
        {incidents.length !== 1 && <Verdict {...headline(status)} />}
        <Warnings of={[...status.warnings, ...status.telemetry.problems]} />
        {incidents.length > 1 && (
          <Card title={plural(incidents.length, "incident")}>
            <div class="scroll">
              <IncidentList incidents={incidents} current={incident?.id} />
            </div>
          </Card>
        )}
        {incident && <h1>Incident {incident.id}</h1>}
        {incident && !timeline && <Warnings of={["This report has no room for this incident's charts. To see them, run hopsight serve --read on the capture."]} />}
        {incident && <IncidentDetail key={incident.id} incident={incident} timeline={timeline} linked={false} />}
        {slos.slos.length > 0 && (
          <Card title="Objectives" aside={period(status.range)}>
            <Objectives slos={slos} />
          </Card>
        )}
      </main>
      <footer class="bottom">
        <details>
          <summary>Licences</summary>
          <pre>{report.notices}</pre>
        </details>
      </footer>
    </>
  );
}

const report = JSON.parse(document.getElementById("report")?.textContent ?? "") as Report;
render(<Page report={report} />, document.getElementById("app") ?? document.body);
