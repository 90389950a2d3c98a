import assert from "node:assert/strict";
import { test } from "node:test";
import { duration, measured, period, rate, share } from "../src/format";
import { flowFilter, flowName } from "../src/labels";

test("numbers have three digits and a unit", () => {
  assert.deepEqual([0, 858e3, 999.6e3, 1.214e6, 20e9, 125e9, 7.2e12, 9e13].map(duration), ["0", "858µs", "1ms", "1.21ms", "20s", "2m5s", "2h", "1d1h"]);
  assert.deepEqual([15e6, 4e11].map(rate), ["15Mbit/s", "400Gbit/s"]);
});

test("a little loss is not none, and nothing measured is not zero", () => {
  assert.deepEqual([undefined, null, 0, 1e-9, 0.018].map((loss) => measured(loss, share)), ["–", "–", "0%", "<0.001%", "1.8%"]);
});

test("a period gives the date once, and an offset none", () => {
  assert.equal(period({ start: "2026-01-05T02:14:07.123456789Z", end: "2026-01-05T02:14:08Z" }, 2), "2026-01-05 02:14:07.12 to 02:14:08.00 UTC");
  assert.equal(period({ start: "2026-01-05T23:59:00Z", end: "2026-01-06T00:01:00Z" }), "2026-01-05 23:59:00 to 2026-01-06 00:01:00 UTC");
  assert.equal(period({ start: "1970-01-01T00:00:30.1Z", end: "1970-01-01T00:01:01Z" }), "+30.10s to +61.00s");
});

test("flows are named, and selected, by what is known of them", () => {
  const v6 = { src: "2001:db8::1", dst: "2001:db8::2", proto: "tcp", dport: 443 };
  assert.equal(flowName(v6), "2001:db8::1 → [2001:db8::2]:443 tcp");
  assert.equal(flowFilter(v6), "src host 2001:db8::1 and dst host 2001:db8::2 and proto tcp and dst port 443");
  assert.equal(flowFilter({ src: "1", dst: "5", flow_id: 0 }), "flow 0");
});
