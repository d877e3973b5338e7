// Signs in, and shows the view that the address names: #/VIEW[/ID][?FILTERS].
import { hasToken, isRefusal, request, showTrouble, signIn, signOut } from "./api.js";
import { showChanges, showChangeSets } from "./changes.js";
import { actionButton, back, code, empty, fill, find, h, note } from "./dom.js";
import { showHost } from "./host.js";
import { listenToKeys } from "./keys.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { showSandbox } from "./sandbox.js";
import { showSandboxes } from "./sandboxes.js";

/** @typedef {(view: View) => Promise<unknown>} Show */
/** @type {Map<string, {title: string, all: Show, one: Show}>} */
const VIEWS = new Map([
  ["runs", { title: "Runs", all: showRuns, one: showRun }],
  ["sandboxes", { title: "Sandboxes", all: showSandboxes, one: showSandbox }],
  ["changes", { title: "Changes", all: showChangeSets, one: showChanges }],
  ["host", { title: "Host", all: showHost, one: showHost }],
]);
const ROUTE = /^#\/(\w+)(?:\/([a-z0-9-]+))?(?:\?(.*))?$/;
const THEME_KEY = "hutch-theme";

const main = find("main");
let leaving = new AbortController();

/** @param {Host} host */
async function route(host) {
  const [, name = "", id = "", query] = ROUTE.exec(location.hash) ?? [];
  const view = VIEWS.get(name);
  if (!view) return location.replace("#/runs");
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const root = h("div");
  fill(main, root);
  showTrouble(null);
  main.focus({ preventScroll: true });
  document.title = `${view.title} · hutch`;
  for (const link of find("nav").children) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  }
  try {
    await (id ? view.one : view.all)({
      root,
      id,
      params: new URLSearchParams(query),
      host,
      signal,
    });
  } catch (error) {
    if (signal.aborted) return;
    if (isRefusal(error, 401)) return signOut();
    leaving.abort();
    const title = isRefusal(error, 404) ? "It is not here" : "This cannot be shown";
    fill(main, back(`#/${name}`, view.title), empty(title, /** @type {Error} */ (error).message));
  }
}

// The field has no name, and the page's policy lets no form be sent: the token gets into no address.
function askForToken() {
  const field = h("input", { type: "password", autocomplete: "off", required: true });
  const report = h("div", { role: "alert" });
  const enter = async () => {
    const token = field.value.trim();
    if (!/^[!-~]+$/.test(token)) throw new Error("A token is printable ASCII, without spaces.");
    await signIn(token);
    await start();
  };
  const button = actionButton("Sign in", report, enter, "primary");
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    button.click();
  };
  const advice = note(
    code("hutch console"),
    " says where it is. It is kept until this tab closes.",
  );
  const label = h("label", {}, "Token", field);
  fill(
    main,
    h("form", { class: "sign-in", submit }, h("h1", {}, "Sign in"), label, advice, report, button),
  );
  field.focus();
}

async function start() {
  /** @type {Host} */
  let host;
  try {
    host = await request("GET", "host");
  } catch (error) {
    if (isRefusal(error, 401)) return askForToken();
    return fill(main, empty("The server cannot be asked", /** @type {Error} */ (error).message));
  }
  fill(find("#who"), host.token, host.operator && " · operator");
  find("nav").hidden = false;
  find("#sign-out").hidden = !hasToken();
  addEventListener("hashchange", () => route(host));
  route(host);
}

function switchTheme() {
  const page = document.documentElement.dataset;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = page.theme ? page.theme === "dark" : systemIsDark;
  page.theme = isDark ? "light" : "dark";
  // Back at the system's choice, it follows the system again.
  if (isDark === systemIsDark) localStorage.setItem(THEME_KEY, page.theme);
  else localStorage.removeItem(THEME_KEY);
}

document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
find("#theme").addEventListener("click", switchTheme);
find("#sign-out").addEventListener("click", signOut);
listenToKeys();
start();
