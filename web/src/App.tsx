import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { ask, type Failure, failureOf, session, signOut } from "./api/client";
import { contact, listen, tick } from "./api/live";
import { clock, seconds } from "./format";
import { FailureNotice } from "./parts/Answered";
import { Brand } from "./parts/Brand";
import { Empty } from "./parts/Card";
import { sectionOf } from "./parts/Tabs";
import { href, rangeOf, type Route, useRoute } from "./route";
import { useStore } from "./store";
import { ThemeButton } from "./theme";
import { Bursts } from "./views/Bursts";
import { DemoPanel } from "./views/DemoPanel";
import { Diff } from "./views/Diff";
import { Drops, Loops } from "./views/Drops";
import { Ecmp } from "./views/Ecmp";
import { Flows } from "./views/Flows";
import { Incidents } from "./views/Incidents";
import { IncidentView } from "./views/IncidentView";
import { Network } from "./views/Network";
import { Overview } from "./views/Overview";
import { Pauses } from "./views/Pauses";
import { SignIn } from "./views/SignIn";
import { Telemetry } from "./views/Telemetry";

const views = [
  { path: "/", title: "Overview", View: Overview },
  { path: "/incidents", title: "Incidents", View: Incidents },
  { path: "/network", title: "Network", View: Network },
  { path: "/flows", title: "Flows", View: Flows },
  { path: "/drops", title: "Drops", View: Drops },
  { path: "/diff", title: "Compare", View: Diff },
  { path: "/telemetry", title: "Telemetry", View: Telemetry },
];

/** These are reached by the tabs of another view. */
const tabbed = [
  { path: "/bursts", View: Bursts },
  { path: "/ecmp", View: Ecmp },
  { path: "/pauses", View: Pauses },
  { path: "/loops", View: Loops },
];

function Routed({ route }: { route: Route }) {
  const [error] = useErrorBoundary((cause) => console.error(cause)) as [unknown, () => void];
  if (error) return <Empty title="This view could not be drawn">{failureOf(error).message}. Reload the page, or ask with the command line.</Empty>;
  const id = /^\/incidents\/([\w-]+)$/.exec(route.path)?.[1];
  if (id) return <IncidentView id={id} params={route.params} />;
  const View = [...views, ...tabbed].find((view) => view.path === route.path)?.View;
  if (View) return <View params={route.params} />;
  return (
    <Empty title="There is no such view">
      <a href="#/">Go to the overview.</a>
    </Empty>
  );
}

function Contact() {
  const state = useStore(contact);
  const now = useStore(tick)?.now;
  const time = now ? `${clock(seconds(now))} UTC` : "";
  const text = { connecting: "Connecting…", capture: "Capture", live: "Live", polling: "Polling", lost: time ? "No contact since" : "No contact" }[state];
  return (
    <span class={`contact ${state}`}>
      <span role="status">{text}</span> <time>{time}</time>
    </span>
  );
}

function Shell({ canSignOut }: { canSignOut: boolean }) {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const shownRef = useRef(route.path);
  useEffect(listen, []);
  useEffect(() => {
    if (shownRef.current === route.path) return;
    shownRef.current = route.path;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [route.path]);
  const section = sectionOf(route.path);
  return (
    <>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="top">
        <div>
          <Brand />
          <nav aria-label="Views">
            {views.map(({ path, title }) => (
              <a key={path} href={href(path, rangeOf(route.params))} aria-current={path === section ? "page" : undefined}>
                {title}
              </a>
            ))}
          </nav>
          <Contact />
          <ThemeButton />
          {canSignOut && <button onClick={() => void signOut().catch(() => contact.set("lost"))}>Sign out</button>}
        </div>
      </header>
      {"demo" in document.body.dataset && <DemoPanel />}
      <main ref={main} tabIndex={-1}>
        <Routed key={route.path} route={route} />
      </main>
      <footer class="bottom">
        Times are UTC · <a href="api/v1/openapi.json">API</a> · <a href="NOTICES.txt">Licences</a>
      </footer>
    </>
  );
}

export function App() {
  const known = useStore(session);
  const [failure, setFailure] = useState<Failure>();
  useEffect(() => {
    const timer = setTimeout(() => ask("session").then((s) => session.set(s), (error: unknown) => setFailure(failureOf(error))), failure ? 3000 : 0);
    return () => clearTimeout(timer);
  }, [failure]);
  if (!known) return <main>{failure && <FailureNotice failure={failure} />}</main>;
  return known.signed_in ? <Shell canSignOut={known.required} /> : <SignIn />;
}
