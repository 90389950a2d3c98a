import { useEffect, useState } from "preact/hooks";

/** A value that components can follow. */
export class Store<T> {
  private readonly followers = new Set<(value: T) => void>();
  value: T;

  constructor(value: T) {
    this.value = value;
  }

  set(value: T): void {
    this.value = value;
    for (const follow of this.followers) follow(value);
  }

  follow(follower: (value: T) => void): () => void {
    this.followers.add(follower);
    follower(this.value);
    return () => this.followers.delete(follower);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [value, setValue] = useState(store.value);
  useEffect(() => store.follow(setValue), [store]);
  return value;
}
