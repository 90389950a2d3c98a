// Bundles the page into the Go package that embeds it.
import { buildSync } from "esbuild";
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const outdir = "../internal/page/bundle";

rmSync(outdir, { recursive: true, force: true });
const { metafile } = buildSync({
  entryPoints: { app: "src/main.tsx", report: "src/report.tsx", style: "src/styles/index.css" },
  outdir,
  bundle: true,
  minify: true,
  metafile: true,
  target: ["chrome111", "firefox115", "safari16.4"],
  banner: { js: "/* The licences of the bundled libraries are in NOTICES.txt. */" },
  logLevel: "warning",
});
for (const name of ["index.html", "icon.svg"]) copyFileSync(`src/${name}`, `${outdir}/${name}`);

function notice(name: string): string {
  const dir = `node_modules/${name}`;
  const { version } = JSON.parse(readFileSync(`${dir}/package.json`, "utf8")) as { version: string };
  const file = readdirSync(dir).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file) throw new Error(`${name} is bundled, and has no licence file`);
  return `== ${name} ${version} ==\n\n${readFileSync(`${dir}/${file}`, "utf8").replaceAll("\r", "").trim()}\n`;
}

const bundled = new Set(Object.keys(metafile.inputs).flatMap((path) => /^node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []));
writeFileSync(`${outdir}/NOTICES.txt`, ["The page bundles these libraries.\n", ...[...bundled].toSorted().map(notice)].join("\n"));
