// Takes the README's picture: the demo's incident, from a simulated capture so that it is the same each time.
import { launch, simulate, start, visit } from "../test/harness";

const path = "../docs/images/incident.png";

const server = await start(["serve", "--read", ...simulate("../internal/demo/shop.yaml")]);
const browser = await launch();
try {
  const { page, problems } = await visit(browser, `${server.url}/#/incidents/1`, { deviceScaleFactor: 1.5, colorScheme: "light" });
  await page.locator(".contact.capture").waitFor();
  await page.locator("canvas").last().waitFor();
  const charts = await page.getByRole("region", { name: "Timeline" }).boundingBox();
  if (!charts || problems.length) throw new Error(`the page is not as it should be: ${problems.join("; ")}`);
  await page.screenshot({ path, fullPage: true, clip: { x: 0, y: 0, width: 1280, height: Math.round(charts.y + charts.height + 11) } });
  console.log(`Wrote ${path}`);
} finally {
  await browser.close();
  await server.stop();
}
