// The newest jobs, beside the chosen one.
import { keepFresh, request } from "../api.js";
import { element, redraw } from "../dom.js";
import { moment, status, title } from "../format.js";
import { badge, jobPanel } from "../job-panel.js";

const LISTED = 50;

export function showJobs(main, signal, chosenId) {
  const list = element("nav", { class: "card list", "aria-label": "Jobs" });
  const panel = jobPanel(signal);
  const page = element("div", { class: "jobs" }, list, panel.node);

  keepFresh(signal, async () => {
    const { data: jobs, has_more } = await request("GET", `jobs?limit=${LISTED}`, { signal });
    if (!jobs.length) return redraw(main, firstSteps());
    if (!page.isConnected) main.replaceChildren(page);
    const id = chosenId ?? jobs[0].id;
    redraw(
      list,
      element("h1", {}, has_more ? `The newest ${LISTED} jobs` : "Jobs"),
      jobs.map((job) => row(job, job.id === id)),
    );
    await panel.update(jobs.find((job) => job.id === id) ?? (await request("GET", `jobs/${id}`, { signal })));
  });
}

function row(job, chosen) {
  return element("a", { id: `job-${job.id}`, href: `#/jobs/${job.id}`, "aria-current": chosen ? "true" : null },
    element("strong", {}, title(job)),
    badge(job),
    element("small", {}, status(job) || moment(job.created_at)),
  );
}

function firstSteps() {
  return element("section", { class: "card narrow" },
    element("h1", {}, "No jobs yet"),
    element("p", {}, "Put your photos in one folder for each class, and run:"),
    element("pre", {}, "hubtune submit hf://timm/resnet18.a1_in1k ./photos"),
    element("p", { class: "muted" }, "The job will appear here by itself."),
  );
}
