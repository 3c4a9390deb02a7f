// The agent at a glance.

import { watch } from "./api.js";
import { deploymentTable } from "./deployment-list.js";
import { card, code, empty, h, meter, patch } from "./dom.js";
import { bytes, count } from "./format.js";
import { nodeTable } from "./nodes.js";
import { runLink, runListLinks, runTable } from "./runs.js";

const NAMED_USERS = 6;
const MOST_DEVICE_CARDS = 24;

/**
 * @param {Element} root
 * @param {(error: Error) => void} fail
 * @returns {Page}
 */
export function overviewPage(root, fail) {
  patch(root, empty("Loading…"));
  return { close: watch("overview/events", { overview: (overview) => patch(root, render(overview)) }, fail) };
}

/**
 * @param {DeviceMemory[]} memory
 * @param {string} [device]
 */
const used = (memory, device) =>
  memory.filter(({ id }) => (device ?? id) === id).reduce((sum, { used_bytes }) => sum + used_bytes, 0);

/**
 * Says that a list is cut, if it is, and leads to the whole.
 * @param {unknown[]} shown
 * @param {number} total
 * @param {string} href
 */
const rest = (shown, total, href) =>
  total > shown.length &&
  h("p.more", null, `These are the first ${count(shown.length)}. `, h("a", { href }, `See all ${count(total)}`));

/** @param {Overview} overview */
function render(overview) {
  const { nodes, devices, running, running_count, queued, queue_length, recent, deployments, deployment_count } =
    overview;
  /** @type {import("./dom.js").Column<RunningRun>} */
  const memory = {
    head: "Device memory",
    // A request has none of its own, and a run that is starting has yet to report it.
    cell: (run) => run.memory.length > 0 && bytes(used(run.memory)),
    style: "number",
  };
  return [
    h("h1", null, "Overview"),
    h("div", null, nodes && card("Nodes", nodeTable(nodes))),
    h(
      "div.cards",
      null,
      shownDevices(devices).map((device) => deviceCard(device, running)),
    ),
    card(
      "Running",
      running.length ? runTable("Running", running, memory) : empty("Nothing is running."),
      rest(running, running_count, "#/runs?outcome=running"),
    ),
    h(
      "div",
      null,
      queue_length > 0 &&
        card(
          `Queued (${count(queue_length)})`,
          runTable("Queued", queued),
          rest(queued, queue_length, "#/runs?outcome=queued"),
        ),
    ),
    card(
      "Recent runs",
      recent.length
        ? [runTable("Recent runs", recent), runListLinks({})]
        : empty("No run has ended yet. ", code("offhost invoke NAME"), " starts one."),
    ),
    card("Deployments", deploymentTable(deployments), rest(deployments, deployment_count, "#/deployments")),
  ];
}

/**
 * A large pool has cards only for the devices that have most memory in use.
 * @param {Device[]} devices
 */
function shownDevices(devices) {
  const byUse = devices.toSorted((a, b) => (b.used_bytes ?? 0) - (a.used_bytes ?? 0));
  const busiest = new Set(byUse.slice(0, MOST_DEVICE_CARDS));
  return devices.filter((device) => busiest.has(device));
}

/**
 * @param {Device} device
 * @param {RunningRun[]} running
 */
function deviceCard({ node, id, name, architecture, memory_bytes, reserved_bytes, used_bytes = 0 }, running) {
  const users = running
    .filter((run) => run.node === node)
    .map((run) => ({ run, size: used(run.memory, id), hue: `hue-${run.id % 8}` }))
    .filter(({ size }) => size > 0);
  const largest = users.toSorted((a, b) => b.size - a.size).slice(0, NAMED_USERS);
  // The others are the smaller runs, and those that this token may not see.
  const others = { size: used_bytes - largest.reduce((sum, { size }) => sum + size, 0), hue: "hue-none" };
  return card(
    node ? `${id} on ${node}` : id,
    h("p.faint", null, `${name} · ${architecture}`),
    meter(
      [...largest, others].map(({ size, hue }) => ({ share: size / memory_bytes, hue })),
      reserved_bytes / memory_bytes,
    ),
    h("p", null, `${bytes(used_bytes)} in use and ${bytes(reserved_bytes)} reserved, of ${bytes(memory_bytes)}`),
    h(
      "p.row",
      null,
      largest.map(({ run, size, hue }) =>
        h("span", { "data-key": run.id }, h(`span.swatch.${hue}`), runLink(run), `: ${bytes(size)}`),
      ),
      others.size > 0 && h("span", null, h(`span.swatch.${others.hue}`), `other runs: ${bytes(others.size)}`),
    ),
  );
}
