import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { typeset } from "../src/format";
import { launch, run, scratch, type Server, simulate, start, visit } from "./harness";

const everyView = ["/", "/incidents", "/incidents/1", "/network", "/flows", "/flows?filter=port+443", "/telemetry", "/drops", "/loops", "/bursts", "/ecmp", "/pauses", "/diff"];

let browser: Browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/** Runs steps on a page, and fails on any problem that they did not expect. */
async function on(url: string, steps: (page: Page) => Promise<void>, { expect, ...options }: BrowserContextOptions & { expect?: RegExp } = {}) {
  const { page, problems } = await visit(browser, url, options);
  try {
    await steps(page);
    assert.deepEqual(problems.filter((text) => !expect?.test(text)), []);
  } finally {
    await page.close();
  }
}

const card = (page: Page, name: string | RegExp) => page.getByRole("region", { name });
const shows = (where: Locator, text: string | RegExp) => where.filter({ hasText: text }).first().waitFor();

async function open(page: Page, view: string): Promise<void> {
  await page.goto(`${page.url().split("#")[0]}#${view}`);
  await page.reload();
  await page.locator(".answer").first().waitFor();
  await page.waitForFunction(() => !document.querySelector('[aria-busy="true"]'));
}

/** The share of a chart's pixels that are the first culprit's orange. */
function orange(chart: Locator): Promise<number> {
  return chart.locator("canvas").evaluate((canvas: HTMLCanvasElement) => {
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    let found = 0;
    for (let i = 0; i < data.length; i += 4) found += Number(data[i] === 0xe0 && data[i + 1] === 0x62 && data[i + 2] === 0x1a);
    return (4 * found) / data.length;
  });
}

describe("a capture", () => {
  let server: Server;
  before(async () => (server = await start(["serve", "--read", ...simulate("../internal/demo/shop.yaml", "int-md")])));
  after(() => server.stop());

  test("the overview leads to the culprit, by keyboard alone", () =>
    on(server.url, async (page) => {
      await shows(card(page, "Verdict"), "checkout broke");
      await shows(card(page, "Objectives").getByRole("listitem"), /broken\s*checkout/);
      // Hop stacks come only from packets that arrive, so a loss target cannot be judged.
      await shows(card(page, "Objectives").getByRole("listitem"), /unknown\s*search.*Cannot judge/);
      const focused = () => page.evaluate(() => document.activeElement?.textContent);
      for (let presses = 0; (await focused()) !== "See why →"; presses++) {
        assert.ok(presses < 20, "Tab does not reach the incident");
        await page.keyboard.press("Tab");
      }
      await page.keyboard.press("Enter");
      await shows(card(page, "Culprits"), "backup → archive");
      assert.doesNotMatch(await card(page, "Culprits").innerText(), /analytics/);
      await shows(card(page, "Bystanders"), "analytics → storage");
      await shows(page.locator(".path .bad"), /spine1\s*port 3\s*✕ Contention/);

      const traffic = page.getByRole("figure").filter({ hasText: "Traffic through" });
      assert.ok((await orange(traffic)) > 0.01, "the culprit's layer is not drawn");
      await traffic.getByRole("slider").press("Home");
      await shows(traffic.getByRole("listitem"), /culprit\s*[12](\.\d+)?Mbit\/s/);

      await card(page, "Culprits").getByRole("link").press("Enter");
      await shows(card(page, "1 flow"), "backup → archive");
    }));

  test("dragging across a chart zooms them all", () =>
    on(`${server.url}/#/incidents/1`, async (page) => {
      const chart = page.locator(".u-over").first();
      await chart.dragTo(chart, { sourcePosition: { x: 300, y: 20 }, targetPosition: { x: 500, y: 20 }, steps: 4 });
      await page.waitForURL(/since=2026-01-05T02:14:03.*&until=2026-01-05T02:14:0[45]/);
      await page.getByRole("link", { name: "Reset zoom" }).click();
      await page.waitForURL(/incidents\/1$/);
    }));

  test("a filter selects flows, down to one packet's hops", () =>
    on(`${server.url}/#/flows`, async (page) => {
      await card(page, "5 flows").waitFor();
      await page.getByRole("searchbox").fill("host web and tcp port 443");
      await page.keyboard.press("Enter");
      await shows(card(page, "1 flow"), "web → checkout");
      await shows(card(page, "Verdict"), "The network hurt this traffic");
      await page.getByRole("slider", { name: "Latency heat map" }).waitFor();
      await shows(card(page, "Paths"), "leaf1 › spine2 › leaf3");
      await page.locator(".journey summary").first().click();
      assert.match((await page.locator(".journey[open] td:first-child").allInnerTexts()).join(), /^leaf1,spine[12],leaf3$/);
      await page.goBack();
      await card(page, "5 flows").waitFor();
      assert.equal(await page.getByRole("searchbox").inputValue(), "");
    }));

  test("a mistake in a filter is explained and selected", () =>
    on(`${server.url}/#/flows?filter=tcp+and+prot+443`, async (page) => {
      await shows(page.getByRole("alert"), "prot");
      await page.waitForFunction(() => getSelection()?.toString() === "prot");
      await page.getByRole("link", { name: "Clear the filter" }).click();
      await card(page, "5 flows").waitFor();
    }, { expect: /status of 400/ }));

  test("a click on a link lists its flows, and the copied link shows the same", async () => {
    let copied = "";
    await on(`${server.url}/#/network`, async (page) => {
      const flag = await page.locator("g.flag").first().boundingBox();
      assert.ok(flag);
      await page.mouse.click(flag.x + flag.width / 2, flag.y + flag.height / 2);
      await shows(card(page, "Flows through spine1 port 3 → leaf3"), "backup → archive");
      const slow = card(page, "Worst links").locator(".harm");
      await shows(slow, "ms");
      await page.getByRole("slider", { name: "Time", exact: true }).fill("2");
      await slow.waitFor({ state: "detached" }); // before the burst, no link is slow
      await page.getByRole("button", { name: "Copy link" }).click();
      await page.getByRole("button", { name: "Copied" }).waitFor();
      copied = await page.evaluate(() => navigator.clipboard.readText());
    }, { permissions: ["clipboard-read", "clipboard-write"] });
    assert.match(copied, /since=2026-01-05T02:14:00/);
    await on(copied, async (page) => {
      await shows(card(page, "Flows through spine1 port 3 → leaf3"), "backup → archive");
      await shows(page.locator("output"), "02:14:01.0 to 02:14:01.5");
    });
  });

  test("a wrong URL says what to do", () =>
    on(`${server.url}/#/incidents/999`, async (page) => {
      await page.getByRole("alert").getByRole("link", { name: "See the incidents" }).waitFor();
      await page.goto(`${server.url}/#/?since=teatime`);
      await shows(page.getByRole("alert"), /teatime.*Reset the range/);
      await page.goto(`${server.url}/#/nowhere`);
      await page.getByRole("link", { name: "Go to the overview" }).waitFor();
    }, { expect: /status of 40[04]/ }));

  test("every view fits a phone, in the dark theme", () =>
    on(server.url, async (page) => {
      for (const view of everyView) {
        await open(page, view);
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360, `${view} is too wide`);
      }
      assert.equal(await page.getAttribute("html", "data-theme"), "dark");
      await page.getByRole("button", { name: "Switch to the light theme" }).click();
      await page.reload();
      assert.equal(await page.getAttribute("html", "data-theme"), "light");
      assert.equal(await card(page, "Demo").count(), 0);
    }, { viewport: { width: 360, height: 740 }, colorScheme: "dark" }));
});

test("each question's view gives the command's verdict, and its detail", async () => {
  const details: Record<string, Record<string, string>> = {
    "uneven-ecmp": { ecmp: "batch → storage", bursts: "storage (10.3.0.2), from 1 sender", drops: "queue full", pauses: "only mirrors" },
    loop: { loops: "checkout → db", diff: "spine1 › leaf4 › spine1" },
  };
  for (const [scenario, views] of Object.entries(details)) {
    const server = await start(["serve", "--read", ...simulate(scenario)]);
    await on(server.url, async (page) => {
      for (const [view, detail] of Object.entries(views)) {
        const { verdict } = JSON.parse(run(view, "--server", server.url, "--since", "02:14:04", "--json")) as { verdict: string };
        await open(page, `/${view}?since=02:14:04`);
        await shows(card(page, "Verdict"), typeset(verdict));
        await shows(page.locator("main"), detail);
      }
    }).finally(server.stop);
  }
});

describe("names that are markup", () => {
  const closing = "</script><img src=x onerror=alert(1)>";
  let capture: string[];
  before(() => (capture = simulate("test/hostile.yaml", "int-md")));

  test("stay text in every view", async (t) => {
    const server = await start(["serve", "--read", ...capture]);
    t.after(server.stop);
    await on(server.url, async (page) => {
      for (const view of everyView) {
        await open(page, view);
        // This network has nothing to list in the others.
        if (!["/loops", "/ecmp", "/pauses", "/drops"].includes(view)) await shows(page.locator("main"), view === "/telemetry" ? closing : "<script>");
        assert.equal(await page.locator("main script, main img").count(), 0, view);
      }
    });
  });

  test("stay text in the file of analyze --html, which needs no server", async () => {
    const file = join(scratch, "report.html");
    run("analyze", ...capture, "--html", file);
    await on(pathToFileURL(file).href, async (page) => {
      await shows(card(page, "Verdict"), "<b>shop</b> broke");
      await shows(page.locator(".path"), closing);
      await shows(card(page, "Culprits"), "<!--<script> → archive");
      assert.ok((await orange(page.getByRole("figure").filter({ hasText: "Traffic through" }))) > 0.01);
      assert.equal(await page.locator("main script, main img, main a").count(), 0);
      assert.ok(await page.locator(".evidence").evaluate((list) => list.scrollWidth <= list.clientWidth), "a long name must wrap");
    }, { offline: true });
  });

  test("stay text in the page of why --export", async () => {
    const dir = join(scratch, "evidence");
    run("why", "1", "--read", ...capture, "--export", dir);
    await on(pathToFileURL(join(dir, "incident.html")).href, async (page) => {
      await shows(card(page, "Culprits"), "<!--<script> → archive");
      await shows(card(page, "Objectives"), "<b>shop</b>");
    }, { offline: true });
  });
});

describe("a live collector", () => {
  const serve = (name: string) => ["serve", "--listen", "127.0.0.1:0", "--data", join(scratch, name)];

  test("with a token asks for it, and keeps the pasted URL", async (t) => {
    const server = await start(serve("token"), "open sesame");
    t.after(server.stop);
    await on(`${server.url}/#/flows?filter=port+443`, async (page) => {
      await page.getByLabel("Token").fill("open barley");
      await page.keyboard.press("Enter");
      await shows(page.getByRole("alert"), "not this server's token");
      await page.getByLabel("Token").fill("open sesame");
      await page.keyboard.press("Enter");
      await shows(page.locator("main"), "No flows match");
      assert.equal(await page.getByRole("searchbox").inputValue(), "port 443");
      await page.getByRole("button", { name: "Sign out" }).click();
      await page.getByLabel("Token").waitFor();
    }, { expect: /status of 401/ });
  });

  test("that has heard nothing shows no green", async (t) => {
    const server = await start(serve("empty"));
    t.after(server.stop);
    await on(server.url, async (page) => {
      for (const view of everyView.filter((path) => path !== "/incidents/1")) {
        await open(page, view);
        await page.locator(".empty, .verdict.unknown").first().waitFor();
        assert.equal(await page.locator(".met").count(), 0, view);
      }
    });
  });

  test("whose stream is cut off is still followed", async (t) => {
    const server = await start(serve("polled"));
    t.after(server.stop);
    await on(server.url, async (page) => {
      await page.route("**/stream", (route) => route.abort());
      await page.reload();
      await shows(page.getByRole("status"), "Polling");
      await shows(card(page, "Verdict"), "No telemetry has arrived");
    }, { expect: /ERR_FAILED/ });
  });

  test("in the demo shows a fault from a button without a reload, and no green once it has gone", async (t) => {
    const server = await start(["demo", "--once=false"]);
    t.after(server.stop);
    await on(server.url, async (page) => {
      await shows(card(page, "Incidents"), "Contention");
      await page.getByRole("button", { name: "ACL drop" }).click();
      await shows(card(page, "Demo"), "Diagnosed: reported drop at leaf3");
      await shows(card(page, "Incidents"), "Reported drop at leaf3");
      await shows(card(page, "Objectives").getByRole("listitem"), /met\s*search/);
      await server.stop();
      await shows(card(page, "Verdict"), "the collector does not answer");
      assert.equal(await page.locator(".state.met").count(), 0);
    }, { expect: /ERR_(CONNECTION|INCOMPLETE|EMPTY)|status of 503/ });
  });
});
