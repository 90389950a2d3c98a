import { amended, type Params } from "../route";

/** The option that a URL asks for, or else the first. */
export function chosen<T extends string>(value: string | undefined, options: Record<T, unknown>): T {
  return (value !== undefined && Object.hasOwn(options, value) ? value : Object.keys(options)[0]) as T;
}

/** A few options for one parameter of the URL. */
export function Choice({ label, param, params, options }: { label: string; param: string; params: Params; options: Record<string, string> }) {
  const current = chosen(params[param], options);
  return (
    <div class="choice" role="group" aria-label={label}>
      <span>{label}</span>
      <div>
        {Object.entries(options).map(([value, title]) => (
          <a key={value} href={amended({ [param]: value })} aria-current={value === current || undefined}>
            {title}
          </a>
        ))}
      </div>
    </div>
  );
}
