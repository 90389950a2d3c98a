export function Brand() {
  return (
    <a class="brand" href="#/">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <path d="M4 17Q12 -1 20 17" fill="none" stroke="var(--accent)" stroke-width="2.4" />
        <circle cx="4" cy="17" r="3.2" fill="var(--accent)" />
        <circle cx="20" cy="17" r="3.2" fill="var(--culprit-0)" />
      </svg>
      hopsight
    </a>
  );
}
