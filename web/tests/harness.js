// Real agents and guests, which `make test` has built, and Chromium.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

export const built = (path) => fileURLToPath(new URL(`../../target/${path}`, import.meta.url));
export const TOKEN = "the-admin-token";
const OFFHOST = built("release/offhost");

let browser;
before(async () => {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const places = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? places.find(existsSync);
  assert.ok(executablePath, "Chromium is missing; install it, or set CHROMIUM");
  browser = await chromium.launch({ executablePath });
});
after(() => browser?.close());

/** Opens a link in a new browser. The test fails if any page throws, or this one breaks its security policy. */
export async function open(t, link, options) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const errors = [];
  context.on("weberror", (event) => errors.push(event.error().message));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && errors.push(message.text()),
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(link);
  return page;
}

/** Opens a link in another window of the same browser. */
export async function openBeside(first, link) {
  const page = await first.context().newPage();
  await page.goto(link);
  return page;
}

/** Waits until the table with this label has these rows, in the columns with these numbers. */
export async function expectRows(page, label, columns, expected) {
  const read = () =>
    page
      .locator(`table[aria-label="${label}"] tbody tr`)
      .evaluateAll(
        (rows, columns) => rows.map((row) => columns.map((column) => row.cells[column].textContent.trim())),
        columns,
      );
  const deadline = Date.now() + 30_000;
  while (JSON.stringify(await read()) !== JSON.stringify(expected) && Date.now() < deadline)
    await page.waitForTimeout(25);
  assert.deepEqual(await read(), expected);
}

function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "offhost-test-"));
  t.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

async function start(t, folder, args, stream) {
  const env = { ...process.env, OFFHOST_TOKEN: TOKEN, XDG_CACHE_HOME: built("tmp"), TMPDIR: folder };
  const child = spawn(OFFHOST, args, { cwd: folder, env });
  t.after(() => child.kill("SIGKILL"));
  child[stream === "stdout" ? "stderr" : "stdout"].resume();
  const [line] = await Promise.race([once(createInterface(child[stream]), "line"), once(child, "exit")]);
  assert.match(String(line), /dashboard at /);
  return { child, link: line.split("dashboard at ")[1].split(" ")[0] };
}

/** `offhost run --dashboard` of a guest that obeys the lines that it is told. */
export async function puppet(t, ...flags) {
  const { child, link } = await start(
    t,
    scratch(t),
    ["run", "--dashboard", ...flags, built("test-guests/trouble.wasm"), "--", "puppet"],
    "stderr",
  );
  return { child, link, tell: (line) => child.stdin.write(`${line}\n`) };
}

/** A NATS server, and a way to start nodes on it. */
export async function nats(t) {
  const folder = scratch(t);
  const launch = (program, args) => {
    const child = spawn(program, args, { cwd: folder, env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` } });
    t.after(() => child.kill("SIGKILL"));
    return child;
  };
  const server = launch("nats-server", ["--jetstream", "--store_dir", "nats", "--addr", "127.0.0.1", "--port", "-1"]);
  for await (const line of createInterface(server.stderr)) {
    const url = /client connections on (\S+)/.exec(line)?.[1];
    if (url) return { url, node: (name) => launch(OFFHOST, ["node", "--nats", url, "--name", name, "--state", name]) };
  }
  assert.fail("nats-server did not start");
}

export async function agent(t, ...flags) {
  const folder = scratch(t);
  const serve = (address) =>
    start(t, folder, ["serve", "--listen", address, "--state", "state", "--memory", "16GiB", ...flags], "stdout");
  let { child, link: address } = await serve("127.0.0.1:0");
  const url = new URL(address);
  async function cli(...args) {
    const call = promisify(execFile)(OFFHOST, args, {
      cwd: folder,
      env: { OFFHOST_URL: url.origin, OFFHOST_TOKEN: TOKEN },
    });
    call.child.stdin.end();
    return (await call).stdout.trim();
  }
  /** Sends a request to the API, which is much faster than the CLI. */
  async function api(method, path, body, token = TOKEN) {
    const headers = { Authorization: `Bearer ${token}` };
    const response = await fetch(`${url.origin}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    assert.ok(response.ok, `${path}: ${response.status}`);
    return response.json();
  }
  return {
    link: await cli("dashboard"),
    url: url.origin,
    cli,
    api,
    /** Issues a token, and gives it with a link that signs in as it. */
    async issue(...args) {
      const token = await cli("token", "issue", ...args);
      return { token, link: `${url.origin}/#pass=${(await api("POST", "passes", null, token)).secret}` };
    },
    signal: (name) => child.kill(name),
    deploy(name, module, rest = "") {
      writeFileSync(
        join(folder, "offhost.toml"),
        `name = "${name}"\nmodule = ${JSON.stringify(built(module))}\n${rest}`,
      );
      return cli("deploy");
    },
    async kill() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
    async restart() {
      ({ child } = await serve(url.host));
    },
  };
}
