// How a run has fared: why it failed, the devices that it lost, and why it may have no data.

import { code, h } from "./dom.js";
import { counted, duration, plain } from "./format.js";

/** How the notes start that the page shows in another place. */
const [FINDING_NOTE, FAULT_NOTE] = [/^(wrong result|waste|left on the device at exit): /, /^device \S+ was lost/];
const FRAME_NOTE = /^ {2}in /;

/** @type {Partial<Record<Run["status"], string>>} */
const FAILURES = {
  trapped: "The guest trapped",
  failed: "The run failed",
  timed_out: "The run timed out",
  interrupted: "The run was interrupted",
};

/** @param {Run} run */
const failure = ({ status, exit_code }) => (exit_code ? `The guest exited with status ${exit_code}` : FAILURES[status]);

/**
 * The moment to show while none is chosen, or null for now or the end.
 * @param {Run} run
 * @param {Activity} activity
 */
export function openingMoment(run, { history: { moments, fullest } }) {
  if (run.finished_at === null) return null;
  const crash = failure(run) && moments.findLast(({ fault }) => fault != null);
  if (crash) return crash.id;
  return run.status === "trapped" ? null : (fullest ?? null);
}

/**
 * Whether only the guest's own output can say why it failed.
 * @param {Run} run
 * @param {Activity} activity
 */
export const reasonIsInLog = ({ exit_code }, { faults }) => Boolean(exit_code) && faults.length === 0;

/**
 * @param {Run} run
 * @param {Activity} activity
 * @returns {Child}
 */
export function whyMissing({ instance, finished_at }, { missing }) {
  const served = instance != null && h("a", { href: `#/runs/${instance}` }, `instance #${instance}`);
  const reasons = {
    queued: "The run waits for its turn, so there is nothing to show yet.",
    not_started: finished_at ? "The guest never started, so nothing was recorded." : "The guest is starting.",
    request: ["A request has no records of its own. Its work is part of ", served || "its service's instance", "."],
    interrupted: "Its agent or its node ended while this ran, so its mappings, transfers and findings are unknown.",
    lost: "The run's records were lost, so its mappings, transfers and findings are unknown.",
  };
  return missing && reasons[missing];
}

/**
 * @param {Run} run
 * @param {Activity} activity
 */
function otherNotes({ notes }, { faults }) {
  const firstFinding = notes.findIndex((note) => FINDING_NOTE.test(note));
  let isOfFault = false;
  return notes.slice(0, firstFinding < 0 ? undefined : firstFinding).filter((note) => {
    if (!FRAME_NOTE.test(note)) isOfFault = faults.length > 0 && FAULT_NOTE.test(note);
    return !isOfFault;
  });
}

/**
 * @param {Fault} fault
 * @param {string | undefined} href the table at that moment
 */
function faultCard({ device, candidates, cause, backtrace = [], microseconds }, href) {
  const kernels = candidates.map((name, index) => [index > 0 && ", ", code(plain(name))]);
  const where = kernels.length > 1 ? " in one of the kernels " : kernels.length > 0 && " in kernel ";
  return h(
    "section.card.failure",
    { "aria-label": "Lost device" },
    h("h2", null, `Device ${device} was lost`, where, kernels),
    h("pre.log", null, plain([cause, ...backtrace.map((frame) => `  in ${frame}`)].join("\n"))),
    h(
      "p.faint",
      null,
      `Noticed at ${duration(microseconds * 1e3)}. `,
      kernels.length > 1 && "A GPU reports a fault late, so any of these can have caused it. ",
      href && h("a", { href }, "Show the table at that moment"),
    ),
  );
}

/**
 * @param {Run} run
 * @param {Activity} activity
 * @param {import("./view.js").Link} link
 */
export function outcome(run, activity, link) {
  const { faults, faults_omitted, history, has_trace, trace_dropped_events } = activity;
  const [heading, notes] = [failure(run), otherNotes(run, activity)];
  const text = notes.length > 0 && h("pre.log", { "aria-label": "Notes" }, plain(notes.join("\n")));
  const crashes = faults.map((fault, index) => {
    const moment = history.moments.find((moment) => moment.fault === index);
    return faultCard(fault, moment && link({ at: String(moment.id), search: "", page: 1 }));
  });
  const reason = heading
    ? (text || !faults.length) && h("section.card.failure", { "aria-label": "Reason" }, h("h2", null, heading), text)
    : text && h("section.card", null, text);
  return [
    h("div", { role: "status" }, reason, crashes),
    faults_omitted > 0 && h("p.faint", null, `${counted(faults_omitted, "later fault")} not listed.`),
    has_trace &&
      trace_dropped_events > 0 &&
      h("p.faint", null, `The trace is cut short: it had no room for ${counted(trace_dropped_events, "event")}.`),
  ];
}
