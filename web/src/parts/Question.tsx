import type { ComponentChildren } from "preact";
import type { Answer } from "../api/answer";
import type { Span } from "../api/schema";
import { sentence, typeset } from "../format";
import type { Params } from "../route";
import { Answered } from "./Answered";
import { Verdict, Warnings } from "./Card";
import { FilterForm } from "./FilterForm";
import type { Mark } from "./State";
import { Tabs } from "./Tabs";
import { Toolbar } from "./Toolbar";

interface Judged {
  state: string;
  verdict: string;
  range: Span;
  warnings: string[];
  not_observed?: string[];
}

/** Any other state is trouble that was found. */
const marks: Record<string, Mark> = { none: "met", even: "met", same: "met", unknown: "unknown", changed: "noted", bursts: "noted" };
const saidByVerdict = new Set(["none", "bursts", "paused", "nacks"]);

interface Props<T> {
  title: string;
  params: Params;
  answer: Answer<T>;
  /** More controls, under the filter. */
  controls?: ComponentChildren;
  children: (data: T) => ComponentChildren;
}

/** A view that gives one on-call command's answer: its state and verdict, then the detail. */
export function Question<T extends Judged>({ title, params, answer, controls, children }: Props<T>) {
  return (
    <>
      <Toolbar title={title} params={params} range={answer.data?.range}>
        <Tabs params={params} />
      </Toolbar>
      <FilterForm filter={params.filter} failure={answer.failure} />
      {controls}
      <Answered answer={answer}>
        {(data) => (
          <>
            <Verdict state={marks[data.state] ?? "broken"} title={saidByVerdict.has(data.state) ? data.verdict : `${sentence(data.state)} ${data.verdict}`}>
              {Boolean(data.not_observed?.length) && <small>Not observed: {typeset(data.not_observed?.join(" ") ?? "")}</small>}
            </Verdict>
            <Warnings of={data.warnings} />
            {children(data)}
          </>
        )}
      </Answered>
    </>
  );
}
