import { currentRoute, href, type Params, rangeOf } from "../route";

/** The views that share an entry of the main menu with it. They keep the range and the filter between them. */
const families: Record<string, Record<string, string>> = {
  "/network": { "/network": "Map", "/bursts": "Bursts", "/ecmp": "ECMP", "/pauses": "Pauses" },
  "/drops": { "/drops": "All drops", "/loops": "Loops" },
};

/** The entry of the main menu that a path belongs to. */
export const sectionOf = (path: string): string => Object.keys(families).find((head) => path in (families[head] ?? {})) ?? `/${path.split("/")[1] ?? ""}`;

export function Tabs({ params }: { params: Params }) {
  const { path } = currentRoute();
  const family = families[sectionOf(path)];
  if (!family) return null;
  return (
    <nav class="choice" aria-label="Related views">
      <div>
        {Object.entries(family).map(([to, title]) => (
          <a key={to} href={href(to, { ...rangeOf(params), filter: params.filter })} aria-current={to === path ? "page" : undefined}>
            {title}
          </a>
        ))}
      </div>
    </nav>
  );
}
