import { useAnswer } from "../api/answer";
import type { Doctor, Finding, Sender } from "../api/schema";
import { count, measured, moment, plural, seconds, sentence, share } from "../format";
import { spoken } from "../labels";
import { Answered } from "../parts/Answered";
import { Card, Empty, Verdict, Warnings } from "../parts/Card";
import { StateBadge } from "../parts/State";
import { type Column, Table } from "../parts/Table";
import { Toolbar } from "../parts/Toolbar";
import { type Params, rangeOf } from "../route";

const troubled = (s: Sender) => s.silent || s.findings.some((f) => !f.harmless);

const senderColumns: Column<Sender>[] = [
  {
    title: "Sender",
    cell: (s) => (
      <span class="flow">
        <b>{spoken("node", s.name)}</b>
        {s.address !== s.name && <small>{s.address}</small>}
      </span>
    ),
  },
  { title: "State", cell: (s) => <StateBadge state={troubled(s) ? "unknown" : "met"} label={s.silent ? "silent" : troubled(s) ? "check" : "sound"} /> },
  { title: "Speaks", class: "extra", cell: (s) => s.dialect },
  { title: "Clock", class: "extra", cell: (s) => s.clock },
  { title: "Received", class: "number", cell: (s) => count(s.received) },
  { title: "Lost", class: "number", cell: (s) => measured(s.loss, share) },
  { title: "Rejected", class: "number extra", cell: (s) => count(s.rejected) },
  { title: "Last heard", class: "number extra", cell: (s) => (s.last_seen ? moment(seconds(s.last_seen)) : "never") },
];

function Report({ doctor }: { doctor: Doctor }) {
  const { senders, input, intake, limits } = doctor;
  const findings: (Finding & { who: string })[] = [
    ...doctor.findings.map((f) => ({ ...f, who: "Collector" })),
    ...senders.flatMap((s) => s.findings.map((f) => ({ ...f, who: spoken("node", s.name) }))),
  ].toSorted((a, b) => Number(a.harmless ?? false) - Number(b.harmless ?? false));
  const problems = findings.filter((f) => !f.harmless).length;
  const counts: [string, number][] = [
    ["Packets received", intake?.received ?? input.packets],
    ["Records in them", input.records],
    ["Records lost on the way", input.records_lost],
    ...(intake ? [["Dropped by this host's kernel", intake.kernel_drops] as [string, number]] : []),
    ...Object.entries(intake?.rejected ?? input.rejected_by_reason ?? {}).map(([why, n]): [string, number] => [`Rejected: ${why}`, n]),
    ...Object.entries(intake?.shed ?? {}).map(([why, n]): [string, number] => [`Shed: ${why}`, n]),
  ];
  const sound = senders.length > 0 && problems === 0 && !senders.some(troubled);
  const title = senders.length === 0 ? "No sender has been heard." : `${plural(problems, "problem").replace(/^0/, "No")} found with ${plural(senders.length, "sender")}.`;
  return (
    <>
      <Verdict state={sound ? "met" : "unknown"} title={title}>
        {intake && <p>The collector listens on UDP {intake.listening.join(", ")}.</p>}
      </Verdict>
      <Warnings of={doctor.warnings} />
      {findings.length > 0 && (
        <Card title="Findings">
          <Table
            rows={findings}
            columns={[
              { title: "Who", cell: (f) => <b>{f.who}</b> },
              { title: "Problem", cell: (f) => (f.harmless ? "Harmless: " : "") + sentence(f.problem) },
              { title: "What to do", cell: (f) => f.remedy },
            ]}
          />
        </Card>
      )}
      <Card title="Senders">
        {senders.length ? (
          <Table rows={senders.toSorted((a, b) => Number(troubled(b)) - Number(troubled(a)))} columns={senderColumns} first={20} />
        ) : (
          <Empty title="No senders">Check that the nodes send their reports to this collector's address and port.</Empty>
        )}
      </Card>
      <div class="columns">
        <Card title="Intake">
          <Table rows={counts} columns={[{ title: "Since the start", cell: ([name]) => name }, { title: "Count", class: "number", cell: ([, n]) => count(n) }]} />
        </Card>
        <Card title="Limits">
          <Table
            rows={limits}
            columns={[
              { title: "Table", cell: (l) => l.name },
              { title: "Used", class: "number", cell: (l) => `${count(l.used)} of ${count(l.max)}` },
              { title: "Times full", class: "number", cell: (l) => count(l.hits) },
            ]}
          />
        </Card>
      </div>
    </>
  );
}

export function Telemetry({ params }: { params: Params }) {
  const answer = useAnswer("doctor", rangeOf(params));
  return (
    <>
      <Toolbar title="Telemetry" params={params} range={answer.data?.range} />
      <Answered answer={answer}>{(doctor) => <Report doctor={doctor} />}</Answered>
    </>
  );
}
