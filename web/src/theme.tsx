import { Store, useStore } from "./store";

type Theme = "light" | "dark";

const key = "hopsight-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (system.matches ? "dark" : "light");

// Storage throws where the browser's settings forbid it.
function chosen(): Theme {
  try {
    const saved = localStorage.getItem(key);
    return saved === "light" || saved === "dark" ? saved : systemTheme();
  } catch {
    return systemTheme();
  }
}

function choose(next: Theme): void {
  theme.set(next);
  try {
    if (next === systemTheme()) localStorage.removeItem(key);
    else localStorage.setItem(key, next);
  } catch {
    // The choice lasts until the page is closed.
  }
}

export const theme = new Store(chosen());
theme.follow((name) => (document.documentElement.dataset.theme = name));
system.addEventListener("change", () => theme.set(chosen()));

/** A colour of the style sheet, for a canvas. */
export const colour = (name: string): string => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function ThemeButton() {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  return (
    <button class="plain" aria-label={`Switch to the ${other} theme`} title={`Switch to the ${other} theme`} onClick={() => choose(other)}>
      <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.2" />
        <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
      </svg>
    </button>
  );
}
