// The machines of a pool.

import { code, empty, h, table } from "./dom.js";
import { bytes, count, plain } from "./format.js";

/** @type {Record<PoolNode["status"], string>} */
const TONES = { ready: "good", draining: "busy", drained: "faint", silent: "warn", lost: "bad", refused: "bad" };

/** @param {PoolNode[]} nodes */
export function nodeTable(nodes) {
  if (nodes.length === 0) return empty("No node has joined. ", code("offhost node --nats URL"), " starts one.");
  /** @type {import("./dom.js").Column<PoolNode>[]} */
  const columns = [
    { head: "Node", cell: (node) => node.name },
    { head: "Status", cell: ({ status }) => h(`span.badge.${TONES[status]}`, null, status) },
    { head: "Devices", cell: (node) => node.devices.join(", ") },
    { head: "Version", cell: (node) => plain(node.version) },
    { head: "Runs", cell: (node) => `${count(node.runs)} of ${count(node.max_runs)}`, style: "number" },
    {
      head: "Reserved",
      cell: (node) => `${bytes(node.reserved_bytes)} of ${bytes(node.memory_bytes)}`,
      style: "number",
    },
  ];
  return table("Nodes", columns, nodes, (node) => node.name);
}
