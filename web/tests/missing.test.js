// A run's page never shows a zero or an all-clear in place of what is not known.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { agent, open, puppet } from "./harness.js";
import { expectNames, openTab } from "./programs.js";

/** Checks that each tab of records gives this reason, and nothing else. */
async function expectOnlyReason(page, reason) {
  for (const tab of ["Findings", "Transfers", "Programs", "Mappings"]) {
    await openTab(page, tab);
    await page.locator(".tabs [aria-current]", { hasText: tab }).waitFor();
    await page.getByText(reason).waitFor();
    assert.doesNotMatch(await page.locator("main").innerText(), /No mistakes|Nothing|None in|No program|0 mappings/);
  }
}

/** The process id of the worker that this process has started. */
function workerOf(parent) {
  /** Other processes can end while they are looked at. */
  function read(path) {
    try {
      return readFileSync(`/proc/${path}`, "utf8");
    } catch {
      return "";
    }
  }
  const children = readdirSync("/proc").filter((id) => read(`${id}/status`).includes(`\nPPid:\t${parent}\n`));
  return Number(children.find((id) => read(`${id}/cmdline`).includes("worker")));
}

test("a queued run, a request and an interrupted run say why they have no records", async (t) => {
  const { link, url, deploy, cli, kill, restart } = await agent(t, "--max-runs", "2");
  await deploy("service", "test-guests/trouble.wasm", "kind = 'service'\narguments = ['serve']");
  await cli("invoke", "service", "--", "count");
  await deploy("job", "test-guests/trouble.wasm", "trace = true\narguments = ['sleep']");
  await cli("invoke", "job", "--detach");
  await cli("invoke", "job", "--detach");

  const page = await open(t, `${link}&run=2`);
  await expectOnlyReason(page, "A request has no records of its own");
  assert.doesNotMatch(await page.locator(".figures").innerText(), /Device memory/);
  await page.locator(".empty").getByRole("link", { name: "instance #1" }).waitFor();

  const trace = page.getByRole("button", { name: "Download trace" });
  await page.goto(`${url}/#/runs/4`);
  await expectOnlyReason(page, "The run waits for its turn");
  assert.deepEqual([await page.locator(".figures").count(), await trace.count()], [0, 0]);

  await page.goto(`${url}/#/runs/3/findings`);
  await page.getByText("No mistakes have been found so far.").waitFor();
  await trace.waitFor();
  await kill();
  await restart();
  await page.getByRole("heading", { name: "The run was interrupted" }).waitFor();
  await expectOnlyReason(page, "Its agent or its node ended while this ran");
  assert.deepEqual([await page.locator(".figures").count(), await trace.count()], [0, 0]);
});

test("a run whose worker was killed gives no all-clear", async (t) => {
  const { child, link, tell } = await puppet(t);
  tell("enter alpha 64");
  const page = await open(t, link);
  await expectNames(page, ["alpha"]);
  // The overview shows the memory of the latest checkpoint.
  const token = await page.evaluate(() => localStorage.getItem("offhost-token"));
  const overview = await fetch(new URL("/v1/overview/events", link), { headers: { Authorization: `Bearer ${token}` } });
  for await (const text of overview.body.pipeThrough(new TextDecoderStream()))
    if (/"used_bytes":[1-9]/.test(text)) break;

  process.kill(workerOf(child.pid), "SIGKILL");
  await page.getByRole("heading", { name: "The run failed" }).waitFor();
  await openTab(page, "Findings");
  await page.getByText("What the run did after it is unknown.").waitFor();
});

test("without findings nothing is cleared, and a trace that is cut short says so", async (t) => {
  const { link, tell } = await puppet(t, "--no-findings", "--trace", "trace.json");
  tell("enter alpha 64");
  const page = await open(t, link);
  await expectNames(page, ["alpha"]);
  await openTab(page, "Findings");
  await page.getByText("Mistakes are not looked for").waitFor();
  await openTab(page, "Transfers");
  await page.getByText("This is not recorded").waitFor();

  assert.equal(await page.getByText("The trace is cut short").count(), 0);
  tell("many 600000");
  await page.getByText(/The trace is cut short: it had no room for [\d,]+ events/).waitFor();
});
