// Runs the real binary and a real Chromium, for the tests and the screenshot.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";

/** A folder that goes when the process ends. */
export const scratch = mkdtempSync(join(tmpdir(), "hopsight-web-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

const binary = process.env.HOPSIGHT_BINARY ?? join(scratch, "hopsight");
if (!process.env.HOPSIGHT_BINARY) execFileSync("go", ["build", "-o", binary, "./cmd/hopsight"], { cwd: "..", stdio: "inherit" });

/** Runs a command to its end, and returns its output. Exit code 1 only says that something broke. */
export function run(...args: string[]): string {
  const { status, stdout, stderr } = spawnSync(binary, args, { encoding: "utf8" });
  if (status !== 0 && status !== 1) throw new Error(`hopsight ${args.join(" ")} exited with ${status}: ${stderr}`);
  return stdout;
}

/** Simulates a scenario, and returns the arguments that name its capture and config. */
export function simulate(scenario: string, telemetry = "pathwise"): string[] {
  const out = mkdtempSync(join(scratch, "sim-"));
  run("sim", scenario, "--telemetry", telemetry, "--out", out);
  return [join(out, "reports.pcap"), "--config", join(out, "hopsight.yaml")];
}

export interface Server {
  url: string;
  stop: () => Promise<void>;
}

/** Starts `serve` or `demo` on a free port of loopback. */
export function start(args: string[], token = ""): Promise<Server> {
  const child = spawn(binary, [...args, "--http", "127.0.0.1:0"], { env: { ...process.env, HOPSIGHT_TOKEN: token }, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  process.on("exit", () => child.kill());
  const stop = async () => {
    child.kill();
    await exited;
  };
  return new Promise((resolve, reject) => {
    let log = "";
    child.stderr.on("data", (chunk: Buffer) => {
      log += chunk.toString();
      const url = /(http:\/\/127\.0\.0\.1:\d+)\s/.exec(log)?.[1];
      if (url) resolve({ url, stop });
    });
    exited.then(() => reject(new Error(`hopsight ${args.join(" ")} ended: ${log}`)), reject);
  });
}

export function launch(): Promise<Browser> {
  const installed = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)));
  const executablePath = process.env.CHROMIUM ?? installed.find((path) => existsSync(path));
  if (!executablePath) throw new Error("needs chromium on the PATH, or its path in CHROMIUM");
  return chromium.launch({ executablePath });
}

/** Opens a page that notes every console error, exception and dialog, and any request to another server. */
export async function visit(browser: Browser, url: string, options: BrowserContextOptions = {}): Promise<{ page: Page; problems: string[] }> {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  const problems: string[] = [];
  page.on("console", (message) => void (message.type() === "error" && problems.push(message.text())));
  page.on("pageerror", (error) => void problems.push(error.message));
  page.on("dialog", (dialog) => {
    problems.push(`a dialog said ${dialog.message()}`);
    void dialog.dismiss();
  });
  page.on("request", (request) => void (new URL(request.url()).origin !== new URL(url).origin && problems.push(`asked for ${request.url()}`)));
  await page.goto(url);
  return { page, problems };
}
