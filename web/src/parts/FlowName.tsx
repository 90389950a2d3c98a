import type { FlowLabel } from "../api/schema";
import { flowAddresses, flowFilter, flowName } from "../labels";
import { href, type Params } from "../route";

/** With a range, the name links to the flow's own view. */
export function FlowName({ flow, range }: { flow: FlowLabel & { filter?: string }; range?: Params }) {
  const filter = flow.filter ?? flowFilter(flow);
  return (
    <span class="flow">
      {range && filter ? <a href={href("/flows", { filter, ...range })}>{flowName(flow)}</a> : <b>{flowName(flow)}</b>}
      {(flow.src_name || flow.dst_name) && <small>{flowAddresses(flow)}</small>}
    </span>
  );
}
