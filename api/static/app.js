// Shows the page that the URL's fragment names. A page is a function of its container, an
// AbortSignal that fires when the user leaves it, and the groups of its pattern.
import { request, SIGNED_OUT } from "./api.js";
import { showJobs } from "./pages/jobs.js";
import { showSignIn } from "./pages/sign-in.js";

const PAGES = [
  [/^#\/jobs\/(\w+)$/, showJobs],
  [/^/, showJobs],
];

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController();

function show(page, ...parameters) {
  visit.abort();
  visit = new AbortController();
  signOut.hidden = page === showSignIn;
  page(main, visit.signal, ...parameters);
}

function route() {
  const [pattern, page] = PAGES.find(([pattern]) => pattern.test(location.hash));
  show(page, ...location.hash.match(pattern).slice(1));
}

addEventListener("hashchange", route);
addEventListener(SIGNED_OUT, () => show(showSignIn, route));
signOut.addEventListener("click", async () => {
  await request("DELETE", "sign-in");
  show(showSignIn, route);
});
route();
