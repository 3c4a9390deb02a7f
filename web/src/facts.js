// What a run is, and its totals.

import { h } from "./dom.js";
import { bytes, count, moment, plain } from "./format.js";
import { took } from "./runs.js";

/** @param {Run} run */
export function description(run) {
  const parts = [
    `${run.kind} of revision ${run.revision}`,
    `by ${run.owner}`,
    run.devices.length > 0 && `on ${run.devices.join(", ")}`,
    run.node && `node ${run.node}`,
    run.instance !== null && ["served by ", h("a", { href: `#/runs/${run.instance}` }, `instance #${run.instance}`)],
    run.started_at ? ["started ", moment(run.started_at)] : ["queued ", moment(run.created_at)],
    took(run) !== "" && `took ${took(run)}`,
    run.arguments.length > 0 && ["arguments ", h("code", null, plain(run.arguments.join(" ").slice(0, 300)))],
  ];
  return h(
    "p.faint",
    null,
    parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]),
  );
}

/**
 * @param {Run} run
 * @param {Activity} activity
 */
export function figures(run, { missing, counters, devices, history }) {
  // Of the runs without records, only a request that was answered has totals.
  if (missing && !(missing === "request" && run.status === "exited")) return null;
  const fullest = run.finished_at !== null && history.moments.find(({ id }) => id === history.fullest);
  const memory = fullest
    ? { "Fullest device memory": bytes(fullest.used_bytes) }
    : { "Device memory": bytes(devices.reduce((sum, { used_bytes }) => sum + used_bytes, 0)) };
  const all = {
    ...(!missing && memory),
    "To device": bytes(counters.bytes_to_device),
    "From device": bytes(counters.bytes_from_device),
    Launches: count(counters.launches),
    "Mappings made": count(counters.mappings_created),
    "Pointers written / skipped": `${count(counters.pointer_updates)} / ${count(counters.pointer_updates_skipped)}`,
  };
  return h(
    "dl.card.figures",
    null,
    Object.entries(all).map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}
