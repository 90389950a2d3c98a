import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** "number" aligns right, and "extra" is left out on a phone. */
  class?: string;
}

interface Props<T> {
  rows: T[];
  columns: Column<T>[];
  /** How many rows to show until all are asked for. */
  first?: number;
  /** How many more there are that the answer left out. */
  unlisted?: number;
  current?: (row: T) => boolean;
}

export function Table<T>({ rows, columns, first = 10, unlisted = 0, current }: Props<T>) {
  const [all, setAll] = useState(false);
  const shown = all ? rows : rows.slice(0, first);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map((c) => (
              <th key={c.title} scope="col" class={c.class}>
                {c.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row, i) => (
            <tr key={i} aria-current={current?.(row) || undefined}>
              {columns.map((c) => (
                <td key={c.title} class={c.class}>
                  {c.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {(rows.length > first || unlisted > 0) && (
        <footer>
          {rows.length > first && (
            <button class="link" onClick={() => setAll(!all)}>
              {all ? "Show fewer" : `Show ${count(rows.length - first)} more`}
            </button>
          )}
          {unlisted > 0 && <span>{count(unlisted)} more are not listed.</span>}
        </footer>
      )}
    </div>
  );
}

/** A share as a length, beside its figure. */
export function Bar({ part, tone = "accent" }: { part: number; tone?: string }) {
  return (
    <span class="bar" aria-hidden="true">
      <span style={{ width: `${Math.min(Math.max(part, 0), 1) * 100}%`, background: `var(--${tone})` }} />
    </span>
  );
}
