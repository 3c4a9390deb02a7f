// One deployment, with its revisions and its latest runs.

import { Refusal, request, watch } from "./api.js";
import { card, empty, h, patch, table } from "./dom.js";
import { moment } from "./format.js";
import { runTable } from "./runs.js";

/**
 * @param {Element} root
 * @param {string} name
 * @param {(error: Error) => void} fail
 * @returns {Page}
 */
export function deploymentPage(root, name, fail) {
  document.title = `${name} · offhost`;
  patch(root, empty("Loading…"));
  let latest = 0;
  /** @param {string} path */
  const get = async (path) => (await request(path)).json();

  async function refresh() {
    const mine = ++latest;
    try {
      const [deployment, runs] = await Promise.all([
        get(`deployments/${name}`),
        get(`runs?deployment=${name}&limit=50`),
      ]);
      // A token that only invokes may not read them.
      const revisions = await get(`deployments/${name}/revisions`).catch(() => null);
      if (mine === latest) patch(root, render(deployment, revisions?.items, runs.items));
    } catch (error) {
      if (mine === latest && error instanceof Refusal) fail(error);
    }
  }

  const stop = watch("overview/events", { overview: refresh }, fail);
  return {
    close() {
      latest++;
      stop();
    },
  };
}

/**
 * @param {Deployment} deployment
 * @param {Revision[] | undefined} revisions
 * @param {Run[]} runs
 */
function render({ name, kind, revision }, revisions, runs) {
  /** @type {import("./dom.js").Column<Revision>[]} */
  const columns = [
    {
      head: "Revision",
      cell: ({ number }) => [number, " ", number === revision && h("span.badge.good", null, "current")],
    },
    { head: "Kind", cell: ({ definition }) => definition.kind },
    { head: "Module", cell: ({ definition }) => definition.module.slice(0, 12), style: "mono" },
    { head: "Devices", cell: ({ definition }) => definition.devices?.join(", ") },
    { head: "Created", cell: ({ created_at }) => moment(created_at) },
  ];
  return [
    h("div.row", null, h("h1", null, name), h("span.badge", null, kind)),
    card("Revisions", revisions ? table("Revisions", columns, revisions) : empty("This token may not see them.")),
    card("Latest runs", runs.length ? runTable("Latest runs", runs) : empty("It has not run yet.")),
  ];
}
