// Shows the page that the URL's fragment names. A page's default export returns its nodes. It is
// given a signal that fires when the user leaves, the caller, the query and its pattern's groups.
import { SIGNED_OUT, get, loadModule, request } from "./lib/api.js";
import { setTitle } from "./lib/dom.js";
import { keepFresh, showAway } from "./lib/polling.js";

const PAGES = [
  { pattern: /^\/jobs\/(?<id>[\w-]+)(\/(?<tab>\w+))?$/, name: "job", title: "Job" },
  { pattern: /^\/sweeps\/(?<id>[\w-]+)$/, name: "sweep", title: "Sweep", section: "sweeps" },
  { pattern: /^\/sweeps$/, name: "sweeps", title: "Sweeps", section: "sweeps" },
  { pattern: /^\/new$/, name: "new-job", title: "New job" },
  { pattern: /^\/compare$/, name: "compare", title: "Compare" },
  { pattern: /^\/workers$/, name: "workers", title: "Workers", section: "workers" },
  { pattern: /^/, name: "jobs", title: "Jobs" },
];

const main = document.querySelector("main");
const navigation = document.querySelector(".top nav");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController();
let caller; // Null when signed out, and undefined until the server has said.

function newVisit() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

async function show(name, title, context) {
  const signal = newVisit();
  main.replaceChildren();
  const module = await loadModule(`pages/${name}`).catch(showAway);
  if (!module || signal.aborted) return;
  navigation.hidden = signOut.hidden = !caller;
  setTitle(title);
  main.replaceChildren(...module.default({ signal, caller, ...context }));
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function route() {
  if (caller === undefined) return;
  if (!caller) return show("sign-in", "Sign in", { onSignedIn: start });
  const [, path, query] = location.hash.match(/^#?([^?]*)(.*)$/);
  const { pattern, name, title, section = "jobs" } = PAGES.find((each) => each.pattern.test(path));
  for (const link of navigation.children) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  show(name, title, { query: new URLSearchParams(query), ...path.match(pattern).groups });
}

function start() {
  const signal = newVisit();
  keepFresh(signal, async () => {
    ({ caller } = await get("sign-in/status", {}, signal));
    route();
  });
}

function forgetCaller() {
  caller = null;
  route();
}

signOut.addEventListener("click", async () => {
  newVisit();
  try {
    await request("DELETE", "sign-in");
    forgetCaller();
  } catch (error) {
    route();
    showAway(error);
  }
});
addEventListener("hashchange", route);
addEventListener(SIGNED_OUT, forgetCaller);
// A file that misses a drop zone would replace the page, and lose the form.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
start();
