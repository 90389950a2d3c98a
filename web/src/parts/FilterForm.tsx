import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Failure } from "../api/client";
import { amend } from "../route";

/** The command line's filter. A mistake puts the caret where the server found it. */
export function FilterForm({ filter = "", failure, children }: { filter?: string; failure?: Failure; children?: ComponentChildren }) {
  const inputRef = useRef<HTMLInputElement>(null);
  const mistake = failure?.problem.param === "filter" ? failure.problem : undefined;
  useLayoutEffect(() => {
    if (inputRef.current) inputRef.current.value = filter;
  }, [filter]);
  useEffect(() => {
    if (!mistake?.column || !inputRef.current) return;
    const from = mistake.column - 1;
    inputRef.current.focus();
    inputRef.current.setSelectionRange(from, from + (/^\S*/.exec(inputRef.current.value.slice(from))?.[0].length ?? 0));
  }, [mistake]);
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    amend({ filter: inputRef.current?.value.trim(), cursor: undefined });
  };
  return (
    <form class="filter" role="search" onSubmit={submit}>
      <input
        ref={inputRef}
        type="search"
        aria-label="Filter"
        aria-invalid={Boolean(mistake)}
        placeholder="host 10.1.2.3 and tcp port 443 and node leaf1"
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
      />
      {children}
      <button class="primary">Search</button>
    </form>
  );
}
