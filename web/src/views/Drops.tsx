import { useAnswer } from "../api/answer";
import { DropTable } from "../drops/DropTable";
import { plural } from "../format";
import { Card } from "../parts/Card";
import { Question } from "../parts/Question";
import { type Params, rangeOf, selectionOf } from "../route";

export function Drops({ params }: { params: Params }) {
  const range = rangeOf(params);
  return (
    <Question title="Drops" params={params} answer={useAnswer("drops", selectionOf(params))}>
      {({ drops, loops, unplaced, page }) => (
        <>
          {(drops.length > 0 || unplaced > 0) && (
            <Card title="Drops">
              {drops.length > 0 && <DropTable drops={drops} range={range} unlisted={page.total - drops.length} />}
              {unplaced > 0 && <p class="padded">{plural(unplaced, "packet")} at an unknown place: inferred from the flows' counts.</p>}
            </Card>
          )}
          {loops.length > 0 && (
            <Card title="Loops">
              <DropTable drops={loops} range={range} />
            </Card>
          )}
        </>
      )}
    </Question>
  );
}

export function Loops({ params }: { params: Params }) {
  return (
    <Question title="Drops" params={params} answer={useAnswer("loops", selectionOf(params))}>
      {({ loops, page }) =>
        loops.length > 0 && (
          <Card title="Loops">
            <DropTable drops={loops} range={rangeOf(params)} unlisted={page.total - loops.length} />
          </Card>
        )
      }
    </Question>
  );
}
