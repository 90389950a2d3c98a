import { useAnswer } from "../api/answer";
import type { LinkGroup } from "../api/schema";
import { count, period, plural, rate, share } from "../format";
import { spoken } from "../labels";
import { Card } from "../parts/Card";
import { FlowName } from "../parts/FlowName";
import { PlaceName } from "../parts/PlaceName";
import { Question } from "../parts/Question";
import { StateBadge } from "../parts/State";
import { Bar, Table } from "../parts/Table";
import { amend, type Params, rangeOf, selectionOf } from "../route";

function Group({ group, range, told }: { group: LinkGroup; range: Params; told: boolean }) {
  const { links, behind, state } = group;
  const busiest = Math.max(...links.map((l) => l.share / l.fair));
  return (
    <Card
      title={`${spoken("node", links[0]?.at.node ?? "?")} towards ${group.towards.join(", ")}`}
      aside={
        <>
          {period(group)} <StateBadge state={state === "even" ? "met" : state === "uneven" ? "broken" : "unknown"} label={state} />
        </>
      }
    >
      {!told && state !== "even" && <p class="padded">{group.verdict}</p>}
      <Table
        rows={links}
        first={16}
        columns={[
          { title: "Link", class: "half", cell: (l) => <PlaceName at={l.at} range={range} /> },
          { title: "Rate", class: "number extra", cell: (l) => rate(l.bps) },
          {
            title: "Share",
            class: "number",
            cell: (l) => (
              <>
                {share(l.share)} <Bar part={l.share} tone={state === "uneven" && l.share / l.fair === busiest ? "broken" : "accent"} />
              </>
            ),
          },
          { title: "Fair", class: "number", cell: (l) => share(l.fair) },
          { title: "Connections", class: "number extra", cell: (l) => count(l.connections) },
        ]}
      />
      {behind.length > 0 && (
        <Table
          rows={behind}
          columns={[
            { title: "Behind the imbalance", class: "half", cell: (f) => <FlowName flow={f.flow} range={range} /> },
            { title: "On that link", class: "number", cell: (f) => rate(f.bps) },
            { title: "Of all it sent", class: "number", cell: (f) => share(f.share) },
          ]}
        />
      )}
    </Card>
  );
}

export function Ecmp({ params }: { params: Params }) {
  const answer = useAnswer("ecmp", { ...selectionOf(params), node: params.node });
  const controls = (
    <label class="inline">
      Only the links of <input key={params.node} defaultValue={params.node} placeholder="any node" onChange={(event) => amend({ node: event.currentTarget.value.trim() })} />
    </label>
  );
  return (
    <Question title="Network" params={params} answer={answer} controls={controls}>
      {({ groups, group_count: all }) => (
        <>
          {groups.map((group, i) => (
            <Group key={i} group={group} range={rangeOf(params)} told={i === 0} />
          ))}
          {groups.length > 0 && (
            <p class="hint">
              {all > groups.length && `Not shown: ${plural(all - groups.length, "more group")}, no worse than these. `}
              Only monitored traffic is counted. A link that no monitored packet crossed, either way, is not known.
            </p>
          )}
        </>
      )}
    </Question>
  );
}
