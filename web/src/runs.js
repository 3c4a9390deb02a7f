// Runs in a list, and the words for where one stands.

import { h, table } from "./dom.js";
import { duration, moment, plain } from "./format.js";

/** So many characters at the end of a name stay in sight, as they often tell names apart. */
const KEPT_END = 8;

/** @param {string} text */
export const isName = (text) => /^[A-Za-z\d][\w.-]{0,63}(:[A-Za-z\d][\w.-]{0,63})?$/.test(text);

/** @param {Run} run */
export function statusBadge({ status, exit_code }) {
  /** @type {Partial<Record<Run["status"], string>>} */
  const tones = { running: "busy", queued: "faint", cancelled: "faint", exited: exit_code === 0 ? "good" : "warn" };
  const tone = tones[status] ?? "bad";
  return h(`span.badge.${tone}`, null, status.replace("_", " "), exit_code !== null && ` ${exit_code}`);
}

/**
 * How long a run took, or "" if that is not known.
 * @param {Run} run
 */
export function took({ started_at, finished_at, end_unknown }) {
  if (!started_at || !finished_at || end_unknown) return "";
  return duration(Math.max(1, Date.parse(finished_at) - Date.parse(started_at)) * 1e6);
}

/** @param {Run} run */
const tookCell = (run) =>
  run.end_unknown ? h("span.faint", { title: "Its agent or its node died while it ran." }, "unknown") : took(run);

/**
 * A link that loses the middle of its name where there is no room.
 * @param {string} href
 * @param {string} name
 * @param {string} [suffix]
 */
function nameLink(href, name, suffix = "") {
  const whole = name + suffix;
  const parts =
    name.length > 2 * KEPT_END ? [h("span", null, name.slice(0, -KEPT_END)), name.slice(-KEPT_END) + suffix] : whole;
  return h("a.name-link", { href, title: whole, "aria-label": whole }, parts);
}

/** @param {string} name */
export const deploymentLink = (name) => nameLink(`#/deployments/${name}`, name);

/** @param {Run} run */
export const runLink = ({ id, deployment }) => nameLink(`#/runs/${id}`, deployment, ` #${id}`);

/**
 * Leads from a few runs to all of their kind.
 * @param {Record<string, string>} filters
 */
export function runListLinks(filters) {
  const [all, failed] = [filters, { ...filters, outcome: "failed" }].map((given) => new URLSearchParams(given));
  return h(
    "p.row.more",
    null,
    h("a", { href: `#/runs?${all}` }, "All runs"),
    h("a", { href: `#/runs?${failed}` }, "Failed runs"),
  );
}

/**
 * @template {Run} T
 * @param {string} label
 * @param {T[]} runs
 * @param {import("./dom.js").Column<T>} last
 */
export function runTable(label, runs, last = { head: "Took", cell: tookCell, style: "number" }) {
  /** @type {import("./dom.js").Column<T>[]} */
  const columns = [
    { head: "Run", cell: runLink },
    { head: "Status", cell: statusBadge },
    { head: "Kind", cell: (run) => run.kind },
    { head: "Revision", cell: (run) => run.revision },
    { head: "Arguments", cell: (run) => plain(run.arguments.join(" ").slice(0, 200)), style: "mono" },
    { head: "Owner", cell: (run) => run.owner },
    { head: "Devices", cell: (run) => run.devices.join(", ") + (run.node ? ` on ${run.node}` : "") },
    { head: "Created", cell: (run) => moment(run.created_at) },
    last,
  ];
  return table(label, columns, runs, (run) => run.id);
}
