// The list of jobs, a page at a time, with its filters in the URL.
import { get, queryString } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { ago, dotted, duration, label, learnMetrics, metric, moment, secondsBetween } from "../lib/format.js";
import { ACTIVE_STATES, MOST_COMPARED, activity, bestOf, jobLink, nameOf, shortName, timeLeft } from "../lib/jobs.js";
import { keepFresh } from "../lib/polling.js";
import { pager } from "../parts/pager.js";
import { badge, button, emptyState, jobProgress, pageHeading, problem } from "../parts/widgets.js";

const PAGE_SIZE = 50;
const VIEWS = new Map([
  ["", { title: "All jobs" }],
  ["active", { title: "Not ended", state: ACTIVE_STATES }],
  ...[...ACTIVE_STATES, "succeeded", "failed", "cancelled"].map((state) => [state, { title: label(state), state }]),
  ["checks", { title: "Data checks", validate_only: true }],
]);

export default function jobsPage({ signal, caller, query }) {
  const filters = {
    search: el("input", { type: "search", placeholder: "Search by name, model, data or id", "aria-label": "Search" }),
    show: el("select", { "aria-label": "State" }, [...VIEWS].map(([value, { title }]) => el("option", { value }, title))),
    tag: el("input", { type: "search", placeholder: "Tag", "aria-label": "Tag" }),
    owner: el("input", { type: "search", placeholder: "Owner", "aria-label": "Owner" }),
  };
  for (const [name, control] of Object.entries(filters)) control.value = query.get(name) ?? "";
  const filterBar = el("div.filters", { role: "search", oninput: refilter }, Object.values(filters));
  const compare = button("Compare", () => (location.hash = `#/compare${queryString({ job: [...picked] })}`));
  const list = el("div");
  const picked = new Set();
  let cursors = []; // The last id of each page before this one.
  let page;

  const chosen = () =>
    Object.fromEntries(Object.entries(filters).map(([name, control]) => [name, control.value.trim()]));

  const refresh = keepFresh(signal, async () => {
    const { show, ...words } = chosen();
    const { state, validate_only = false } = VIEWS.get(show);
    const parameters = { ...words, state, validate_only, limit: PAGE_SIZE, after: cursors.at(-1) };
    const isFiltered = Boolean(queryString(chosen())) || cursors.length > 0;
    try {
      page = { ...(await get("jobs", parameters, signal)), isFiltered };
      page.data.forEach(learnMetrics);
      draw();
    } catch (error) {
      if (error.status !== 422) throw error;
      if (error.param === "after") turnTo(cursors.slice(0, -1)); // That job has been deleted.
      else redraw(list, problem(error));
    }
    return 1.5;
  });

  function turnTo(newCursors) {
    cursors = newCursors;
    refresh();
    scrollTo(0, 0);
  }

  function refilter() {
    history.replaceState(null, "", `#/${queryString(chosen())}`);
    turnTo([]);
  }

  function filterByTag(tag) {
    filters.tag.value = tag;
    refilter();
  }

  function pick(id, isPicked) {
    picked[isPicked ? "add" : "delete"](id);
    draw();
  }

  function drawCompare() {
    compare.disabled = picked.size < 2;
    compare.textContent = picked.size ? `Compare ${picked.size}` : "Compare";
    compare.title = `Tick 2 to ${MOST_COMPARED} jobs`;
  }

  function draw() {
    drawCompare();
    filterBar.hidden = compare.hidden =
      !page.data.length && !page.isFiltered && !filterBar.contains(document.activeElement);
    if (!page.data.length) return redraw(list, page.isFiltered ? noMatch() : firstSteps());
    const headings = ["", "Job", "State", "Progress", "Best", "Created"];
    redraw(list,
      el("div.card.flush",
        el("table.jobs",
          el("thead", el("tr", headings.map((text) => el(text ? "th" : "td", text)))),
          el("tbody", page.data.map(row)),
        ),
      ),
      pager(page, cursors, turnTo),
    );
  }

  function row(job) {
    const { id, spec } = job;
    const best = bestOf(job);
    return el("tr", { id: `job-${id}` },
      el("td", el("input", {
        type: "checkbox",
        "aria-label": `Compare ${nameOf(job)}`,
        checked: picked.has(id),
        disabled: !picked.has(id) && picked.size >= MOST_COMPARED,
        onchange: (event) => pick(id, event.target.checked),
      })),
      el("td",
        el("a.name", { href: jobLink(id) }, nameOf(job)),
        spec.tags.map((tag) => button(tag, () => filterByTag(tag), { class: "tag", title: "Filter by this tag" })),
        el("small", dotted(id.slice(0, 8), spec.name && shortName(spec.model), spec.name && shortName(spec.dataset))),
      ),
      el("td", badge(job.state)),
      el("td", jobProgress(job), el("small.clamped", standing(job))),
      el("td", best && [el("strong", metric(best.name, best.value)), el("small", label(best.name))]),
      el("td", el("time", { title: moment(job.created_at) }, ago(job.created_at)), el("small", job.owner)),
    );
  }

  drawCompare();
  const add = caller.role !== "viewer" && el("a.button.primary", { href: "#/new" }, "New job");
  return [pageHeading("Jobs", compare, add), filterBar, list];
}

function standing(job) {
  if (job.error) return job.error.message.replaceAll("`", "");
  if (job.state !== "succeeded") return dotted(activity(job), timeLeft(job));
  return job.started_at ? `Trained in ${duration(secondsBetween(job.started_at, job.finished_at))}` : "";
}

const noMatch = () =>
  emptyState("No job matches", el("p", "Try fewer filters. A tag or an owner must match exactly."));

const firstSteps = () =>
  emptyState("No jobs yet",
    el("p", "Put your photos in one folder for each class, or your texts and labels in a table."),
    el("pre.sketch", "photos/\n├─ roses/    1.jpg  2.jpg  …\n└─ tulips/   1.jpg  2.jpg  …"),
    el("a.button.primary", { href: "#/new" }, "Train your first model"),
    el("p", "Or, in a terminal: ", el("code", "hubtune submit hf://timm/resnet18.a1_in1k ./photos")),
  );
