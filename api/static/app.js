// Shows the page that the URL's fragment names. A page is a function that returns its nodes. It is
// given a signal that fires when the user leaves, the caller, the query and its pattern's groups.
import { SIGNED_OUT, get, request } from "./lib/api.js";
import { setTitle } from "./lib/dom.js";
import { keepFresh, showAway } from "./lib/polling.js";
import { comparePage } from "./pages/compare.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { newJobPage } from "./pages/new-job.js";
import { signInPage } from "./pages/sign-in.js";
import { workersPage } from "./pages/workers.js";

const PAGES = [
  { pattern: /^\/jobs\/(?<id>[\w-]+)(\/(?<tab>\w+))?$/, page: jobPage, title: "Job" },
  { pattern: /^\/new$/, page: newJobPage, title: "New job" },
  { pattern: /^\/compare$/, page: comparePage, title: "Compare" },
  { pattern: /^\/workers$/, page: workersPage, title: "Workers", section: "workers" },
  { pattern: /^/, page: jobsPage, title: "Jobs" },
];

const main = document.querySelector("main");
const navigation = document.querySelector(".top nav");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController();
let caller = null;

function newVisit() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

function show(page, title, context) {
  navigation.hidden = signOut.hidden = !caller;
  setTitle(title);
  main.replaceChildren(...page({ signal: newVisit(), caller, ...context }));
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function route() {
  if (!caller) return show(signInPage, "Sign in", { onSignedIn: start });
  const [, path, query] = location.hash.match(/^#?([^?]*)(.*)$/);
  const { pattern, page, title, section = "jobs" } = PAGES.find((each) => each.pattern.test(path));
  for (const link of navigation.children) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  show(page, title, { query: new URLSearchParams(query), ...path.match(pattern).groups });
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
