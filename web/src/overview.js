// The agent at a glance.

import { watch } from "./api.js";
import { card, code, empty, h, meter, patch, table } from "./dom.js";
import { bytes, count, moment } from "./format.js";
import { deploymentLink, runTable } from "./runs.js";

const NAMED_USERS = 6;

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

/** @param {Overview} overview */
function render({ devices, running, queued, queue_length, recent, deployments }) {
  /** @type {import("./dom.js").Column<RunningRun>} */
  const memory = { head: "Device memory", cell: (run) => bytes(used(run.memory)), style: "number" };
  return [
    h("h1", null, "Overview"),
    h(
      "div.cards",
      null,
      devices.map((device) => deviceCard(device, running)),
    ),
    card("Running", running.length ? runTable("Running", running, memory) : empty("Nothing is running.")),
    h("div", null, queue_length > 0 && card(`Queued (${count(queue_length)})`, runTable("Queued", queued))),
    card(
      "Recent runs",
      recent.length
        ? runTable("Recent runs", recent)
        : empty("No run has ended yet. ", code("offhost invoke NAME"), " starts one."),
    ),
    card(
      "Deployments",
      deployments.length
        ? deploymentTable(deployments)
        : empty("There are none. ", code("offhost deploy MANIFEST"), " makes one."),
    ),
  ];
}

/**
 * @param {Device} device
 * @param {RunningRun[]} running
 */
function deviceCard({ id, name, architecture, memory_bytes, reserved_bytes }, running) {
  const users = running
    .map((run) => ({ run, size: used(run.memory, id), hue: `hue-${run.id % 8}` }))
    .filter(({ size }) => size > 0);
  const total = users.reduce((sum, { size }) => sum + size, 0);
  const largest = users.toSorted((a, b) => b.size - a.size).slice(0, NAMED_USERS);
  return card(
    id,
    h("p.faint", null, `${name} · ${architecture}`),
    meter(
      users.map(({ size, hue }) => ({ share: size / memory_bytes, hue })),
      reserved_bytes / memory_bytes,
    ),
    h("p", null, `${bytes(total)} in use and ${bytes(reserved_bytes)} reserved, of ${bytes(memory_bytes)}`),
    h(
      "p.row",
      null,
      largest.map(({ run, size, hue }) =>
        h("a", { href: `#/runs/${run.id}` }, h(`span.swatch.${hue}`), `${run.deployment} #${run.id}: ${bytes(size)}`),
      ),
    ),
  );
}

/** @param {Deployment[]} deployments */
function deploymentTable(deployments) {
  /** @type {import("./dom.js").Column<Deployment>[]} */
  const columns = [
    { head: "Name", cell: ({ name }) => deploymentLink(name) },
    { head: "Kind", cell: ({ kind }) => kind },
    { head: "Revision", cell: ({ revision }) => revision },
    { head: "Module", cell: ({ module }) => module.slice(0, 12), style: "mono" },
    { head: "Updated", cell: ({ updated_at }) => moment(updated_at) },
  ];
  return table("Deployments", columns, deployments);
}
