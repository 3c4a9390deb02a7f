// Shows the view that the URL names.

import { hasToken, Refusal, setToken } from "./api.js";
import { deploymentPage } from "./deployment.js";
import { h } from "./dom.js";
import { overviewPage } from "./overview.js";
import { runPage } from "./run.js";
import { signInForm } from "./sign-in.js";

const THEME = "offhost-theme";
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const signOut = /** @type {HTMLElement} */ (document.getElementById("sign-out"));

/** @type {{ key: string, page: Page } | null} */
let current = null;

function leave() {
  current?.page.close();
  current = null;
  main.replaceChildren();
  signOut.hidden = !hasToken();
  document.title = "offhost";
}

/** @param {Error} error */
function fail(error) {
  const isSignedOut = error instanceof Refusal && error.status === 401;
  if (isSignedOut) setToken(null);
  leave();
  if (isSignedOut) return main.append(signInForm(show, error.message));
  const back = h("p", null, h("a", { href: "#/" }, "Back to the overview"));
  main.append(
    h(
      "section.card.message",
      { role: "alert" },
      h("h1", null, "This cannot be shown"),
      h("p", null, error.message),
      back,
    ),
  );
}

/** A link's pass leaves the URL at once, so that it is neither bookmarked nor passed on. */
function takePass() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (location.hash.startsWith("#/") || !link.has("pass")) return;
  setToken(link.get("pass"));
  history.replaceState(null, "", link.has("run") ? `#/runs/${link.get("run")}` : "#/");
  leave();
}

function show() {
  takePass();
  const [path = "", query] = location.hash.slice(1).split(/\?(.*)/s);
  const route = { path: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
  const [kind, name = ""] = route.path;
  const key = `${kind}/${name}`;
  if (current?.key === key) return current.page.navigate?.(route);

  leave();
  if (!hasToken()) return main.append(signInForm(show, ""));
  if (kind === undefined) current = { key, page: overviewPage(main, fail) };
  else if (kind === "runs" && /^\d+$/.test(name)) current = { key, page: runPage(main, route, fail) };
  else if (kind === "deployments" && /^\w[\w.:-]*$/.test(name))
    current = { key, page: deploymentPage(main, name, fail) };
  else fail(new Error("There is no such view."));
  main.focus({ preventScroll: true });
}

/** @param {string | null} theme */
function setTheme(theme) {
  if (!theme) return;
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(THEME, theme);
}

document.getElementById("theme")?.addEventListener("click", () => {
  const theme =
    document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  setTheme(theme === "dark" ? "light" : "dark");
});
signOut.addEventListener("click", () => {
  setToken(null);
  leave();
  show();
});
addEventListener("hashchange", show);
setTheme(localStorage.getItem(THEME));
show();
