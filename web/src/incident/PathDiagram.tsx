import type { Incident, PathHop } from "../api/schema";
import { causes, spoken } from "../labels";

function Hop({ hop, cause }: { hop: PathHop; cause: string }) {
  return (
    <li class={hop.bad ? "bad" : undefined}>
      <span class="node">{hop.node ? spoken("node", hop.node) : "?"}</span>
      <span class="wire">
        <small>{hop.port && spoken("port", hop.port)}</small>
        {hop.bad && <strong>✕ {cause}</strong>}
      </span>
    </li>
  );
}

/** The way of the worst affected flow, with the port at fault marked. */
export function PathDiagram({ incident }: { incident: Incident }) {
  const { path, cause, at } = incident;
  const last = path.at(-1);
  if (!last) return null;
  const flow = cause === "loop" ? undefined : incident.affected.find((f) => f.flow_id === undefined);
  const beyond = cause === "loop" ? `back to ${spoken("node", path[0]?.node ?? "?")}` : last.next && spoken("node", last.next);
  const label = at.candidates?.length && cause !== "loop" ? `${causes[cause]}?` : causes[cause];
  return (
    <ol class="path" aria-label="Path">
      {flow?.src && (
        <li>
          <span class="node host">{flow.src_name ?? flow.src}</span>
          <span class="wire" />
        </li>
      )}
      {path.map((hop, i) => (
        <Hop key={i} hop={hop} cause={label} />
      ))}
      <li>{beyond ? <span class="node">{beyond}</span> : <span class="node host">{flow?.dst_name ?? flow?.dst ?? "edge"}</span>}</li>
    </ol>
  );
}
