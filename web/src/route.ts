// All that a view shows is in the URL's fragment, so that it can be pasted
// into a ticket, and works from a file and under any proxy's prefix.
import { useEffect, useState } from "preact/hooks";

export type Params = Record<string, string | undefined>;

export interface Route {
  path: string;
  params: Params;
}

export function search(params: Params): string {
  const given = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length ? `?${new URLSearchParams(given).toString().replaceAll("%3A", ":")}` : "";
}

export const href = (path: string, params: Params = {}): string => `#${path}${search(params)}`;

export function currentRoute(): Route {
  const [, path = "", query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path: path.replace(/\/+$/, "") || "/", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** This view with some parameters changed. */
export function amended(params: Params): string {
  const route = currentRoute();
  return href(route.path, { ...route.params, ...params });
}

export const amend = (params: Params): void => location.assign(amended(params));

/** For steps too small to be worth a press of the back button. */
export const adjust = (params: Params): void => location.replace(amended(params));

export const rangeOf = (params: Params): Params => ({ since: params.since, until: params.until });

export const selectionOf = (params: Params): Params => ({ ...rangeOf(params), filter: params.filter });

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = () => setRoute(currentRoute());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}
