// Every point of some jobs' curves, unthinned, as a table to download.
import { request } from "../lib/api.js";
import { saveCsv } from "../lib/csv.js";
import { nameOf } from "../lib/jobs.js";

export async function savePoints(jobs, signal) {
  const rows = [["job", "job_name", "split", "metric", "step", "value"]];
  for (const job of jobs) {
    const { data } = await request("GET", `jobs/${job.id}/metrics`, { signal });
    const jobName = nameOf(job);
    for (const { split, name, steps, values } of data) {
      steps.forEach((step, place) => rows.push([job.id, jobName, split, name, step, values[place]]));
    }
  }
  saveCsv("curves.csv", rows);
}
