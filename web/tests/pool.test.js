// The dashboard of an agent with nodes.

import { test } from "node:test";

import { agent, expectRows, nats, open } from "./harness.js";

test("the overview follows nodes, and a run on one is shown live", async (t) => {
  const { url, node } = await nats(t);
  const { link, deploy, cli } = await agent(t, "--nats", url, "--node-timeout", "6s");
  const page = await open(t, link);
  await page.getByText("No node has joined.").waitFor();

  node("first");
  const second = node("second");
  const expectNodes = (...rows) => expectRows(page, "Nodes", [0, 1, 4], rows);
  await expectNodes(["first", "ready", "0 of 256"], ["second", "ready", "0 of 256"]);
  await deploy("matvec", "guests/matvec.wasm", "kind = 'service'");
  await expectRows(page, "Running", [0, 6, 8], [["matvec #1", "cpu on first", "128 MiB"]]);
  await cli("nodes", "drain", "second");
  await expectNodes(["first", "ready", "1 of 256"], ["second", "drained", "0 of 256"]);
  second.kill("SIGKILL");
  await expectNodes(["first", "ready", "1 of 256"], ["second", "lost", "0 of 256"]);

  await page.getByRole("link", { name: "matvec #1" }).first().click();
  await page.getByText("node first").waitFor();
  await page.locator('table[aria-label="Mappings"] tbody tr').first().waitFor();
});
