import type { PlaceLabel } from "../api/schema";
import { placeName, placeParams } from "../labels";
import { href, type Params } from "../route";

/** A place, as a link to it on the map. */
export function PlaceName({ at, range }: { at: PlaceLabel; range: Params }) {
  return at.node_id ? <a href={href("/network", { ...placeParams(at), ...range })}>{placeName(at)}</a> : <>{placeName(at)}</>;
}
