// Runs in a list, and the words for where one stands.

import { h, table } from "./dom.js";
import { duration, moment, plain } from "./format.js";

/** @param {Run} run */
export function statusBadge({ status, exit_code }) {
  /** @type {Partial<Record<Run["status"], string>>} */
  const tones = { running: "busy", queued: "faint", cancelled: "faint", exited: exit_code === 0 ? "good" : "warn" };
  const tone = tones[status] ?? "bad";
  return h(`span.badge.${tone}`, null, status.replace("_", " "), exit_code !== null && ` ${exit_code}`);
}

/** @param {Run} run */
export const took = ({ started_at, finished_at }) =>
  started_at && finished_at ? duration(Math.max(1, Date.parse(finished_at) - Date.parse(started_at)) * 1e6) : "";

/** @param {string} name */
export const deploymentLink = (name) => h("a", { href: `#/deployments/${name}` }, name);

/**
 * @template {Run} T
 * @param {string} label
 * @param {T[]} runs
 * @param {import("./dom.js").Column<T>} last
 */
export function runTable(label, runs, last = { head: "Took", cell: took, style: "number" }) {
  /** @type {import("./dom.js").Column<T>[]} */
  const columns = [
    { head: "Run", cell: (run) => h("a", { href: `#/runs/${run.id}` }, `${run.deployment} #${run.id}`) },
    { head: "Status", cell: statusBadge },
    { head: "Kind", cell: (run) => run.kind },
    { head: "Revision", cell: (run) => run.revision },
    { head: "Arguments", cell: (run) => plain(run.arguments.join(" ").slice(0, 200)), style: "mono" },
    { head: "Owner", cell: (run) => run.owner },
    { head: "Devices", cell: (run) => run.devices.join(", ") },
    { head: "Created", cell: (run) => moment(run.created_at) },
    last,
  ];
  return table(label, columns, runs);
}
