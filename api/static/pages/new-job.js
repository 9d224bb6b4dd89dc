// Three fields and two buttons. `?from=ID` starts from an earlier job's spec. `?sweep` makes it a
// sweep, and `?sweep=ID` one that starts from an earlier sweep's spec.
import { get, request } from "../lib/api.js";
import { el, redraw, setTitle } from "../lib/dom.js";
import { dotted, label, plural } from "../lib/format.js";
import { activity, jobLink, nameOf } from "../lib/jobs.js";
import { keepFresh } from "../lib/polling.js";
import { sweepLink, sweepName } from "../lib/sweeps.js";
import { checkData } from "../new-job/check.js";
import { datasetField } from "../new-job/dataset-field.js";
import { frame, textInput } from "../parts/field.js";
import { isUsedBy, readSpec, showAtField, writeSpec } from "../new-job/form.js";
import { modelField } from "../new-job/model-field.js";
import { moreSettings } from "../new-job/more-settings.js";
import { jobOfSweep, sweepSettings } from "../new-job/sweep-settings.js";
import { dataReport } from "../parts/data-report.js";
import { bar, button, pageHeading, problem, prose } from "../parts/widgets.js";

const MISSING = {
  dataset: "Drop your data here, or say where it is.",
  model: "Pick a model, or paste its handle.",
};
// Once the task is known, only its settings are offered, until one of these changes.
const DECIDES_THE_TASK = /^(model|dataset|task|multi_label|columns\..*)$/;

export default function newJobPage({ signal, query }) {
  const model = modelField();
  const dataset = datasetField(signal, model.suggestFor);
  const gpus = gpusField(signal);
  const fields = [dataset, model, gpus];
  const intro = el("p.muted", "Name the data and a model. Every other setting has a good automatic value.");
  const more = el("div.card.folds", { hidden: true });
  const outcome = el("div.stack", { "aria-live": "polite" });
  const heading = pageHeading("New job");
  // Until the sweep's fields have loaded, it would start a plain job.
  const submit = el("button.primary", { disabled: query.has("sweep") }, "Start training");
  const form = el("form.stack", { novalidate: true },
    el("div.card.stack", fields.map((field) => field.node)),
    more,
    outcome,
    el("div.actions.submit", button("Check data", () => run(check)), submit),
  );
  let action = new AbortController();
  let requestKey = newKey();
  let awaitsUpload = false;
  let sweep; // Its part of the form, once that has loaded.

  const allFields = () => (sweep?.isOn() ? [...fields, ...sweep.fields()] : fields);

  const loading = new AbortController();
  keepFresh(AbortSignal.any([signal, loading.signal]), async () => {
    const [api, job, earlierSweep] = await Promise.all([
      get("openapi.json", {}, signal), earlier("jobs", query.get("from")), earlier("sweeps", query.get("sweep")),
    ]);
    loading.abort();
    const settings = moreSettings(api.components.schemas);
    fields.push(...settings.fields);
    more.append(...settings.nodes);
    more.hidden = false;
    sweep = sweepSettings(api.components.schemas);
    more.before(sweep.node);
    submit.disabled = false;
    if (query.has("sweep")) sweep.write(earlierSweep?.spec ?? {});
    drawKind();
    if (earlierSweep) startFrom(jobOfSweep(earlierSweep.spec), earlierSweep, sweepLink, sweepName);
    else if (job) startFrom(job.spec, job, jobLink, nameOf);
  });

  function startFrom(spec, source, linkTo, name) {
    redraw(intro, "With the settings of ", el("a", { href: linkTo(source.id) }, name(source)), ".");
    writeSpec(fields, spec);
    offerSettingsOf(source.resolved?.declaration);
    if (source.error) showAtField(allFields(), source.error);
  }

  /** A field that holds a value stays, so that it can be emptied. */
  function offerSettingsOf(declaration) {
    for (const { node, param, read } of fields) node.hidden = !isUsedBy(declaration, param) && read() === undefined;
    sweep?.offerOnly((param) => isUsedBy(declaration, param));
  }

  function drawKind() {
    heading.firstChild.textContent = sweep?.isOn() ? "New sweep" : "New job";
    submit.textContent = sweep?.isOn() ? "Start sweep" : "Start training";
    setTitle(heading.firstChild.textContent);
  }

  async function earlier(collection, id) {
    try {
      return id ? await get(`${collection}/${encodeURIComponent(id)}`, {}, signal) : null;
    } catch (error) {
      if (error.status !== 404) throw error;
      return redraw(outcome, problem(error));
    }
  }

  const showBusy = (text) => redraw(outcome, el("div.card.busy", el("p", text), bar(null, text)));

  async function run(work) {
    action.abort();
    action = new AbortController();
    const stop = AbortSignal.any([signal, action.signal]);
    try {
      if (dataset.isUploading()) {
        showBusy("Waiting for the upload to finish");
        awaitsUpload = true;
        await dataset.uploaded();
        awaitsUpload = false;
        stop.throwIfAborted();
        if (!dataset.read()) return outcome.replaceChildren(); // Its field says why.
      }
      for (const field of allFields()) field.showError(null);
      const spec = readSpec(fields);
      spec.model ||= sweep?.firstModel();
      const param = Object.keys(MISSING).find((name) => !spec[name]);
      if (param) return fail({ param, message: MISSING[param] });
      await work(spec, stop);
    } catch (error) {
      if (!stop.aborted) fail(error);
    }
  }

  function fail(error) {
    outcome.replaceChildren();
    if (!showAtField(allFields(), error)) outcome.append(problem(error));
  }

  async function check(spec, stop) {
    showBusy("Checking the model and the data");
    const job = await checkData(spec, (running) => showBusy(activity(running)), stop);
    if (job.state !== "succeeded") return fail(job.error ?? { message: "The check was cancelled." });
    offerSettingsOf(job.resolved.declaration);
    outcome.replaceChildren(
      el("p.callout.success", el("strong", "Ready to train. "), planOf(job.resolved)),
      dataReport(job),
    );
    outcome.scrollIntoView({ block: "nearest" });
  }

  async function start(spec, stop) {
    showBusy("Submitting");
    const headers = { "Idempotency-Key": requestKey }; // A second click makes no second job.
    const [path, body, linkTo] = sweep?.isOn() ? ["sweeps", sweep.around(spec), sweepLink] : ["jobs", spec, jobLink];
    const { id } = await request("POST", path, { body, headers, signal: stop });
    location.hash = linkTo(id);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    run(start);
  };
  form.oninput = (event) => {
    const changed = allFields().find((field) => field.node.contains(event.target));
    changed?.showError(null);
    if (DECIDES_THE_TASK.test(changed?.param)) offerSettingsOf(null);
    drawKind();
    requestKey = newKey();
    if (awaitsUpload) return; // The spec has not been read yet.
    action.abort(); // A report is about the spec that was checked.
    outcome.replaceChildren();
  };
  return [el("div.narrow", heading, intro, form)];
}

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const planOf = ({ task, multi_label, fine_tune, lora_rank, epochs, batch_size, speedup }) =>
  dotted(label(task), multi_label && "several labels for each example",
    lora_rank ? `training LoRA adapters of rank ${lora_rank}` : fine_tune ? "tuning the whole model" : "training the head alone",
    `up to ${plural(epochs, "epoch")}`, `batches of ${batch_size}`,
    speedup && `cutting it to answer ${speedup} times as fast`);

function gpusField(signal) {
  const input = textInput({ value: "1", inputmode: "numeric", class: "short" });
  const field = frame("gpus", input);
  keepFresh(signal, async () => {
    const { data: workers } = await get("workers", {}, signal);
    redraw(field.note, prose(devicesOnline(workers.filter((worker) => worker.state === "online"))));
    return 5;
  });
  return { ...field, read: () => input.value.trim() || undefined, write: (gpus) => (input.value = gpus) };
}

function devicesOnline(workers) {
  if (!workers.length) return "No worker is online, so a job will wait. `hubtune worker` starts one.";
  const devices = workers.flatMap((worker) => worker.devices);
  const kind = devices.some((device) => device.kind === "gpu") ? "GPU" : "CPU device";
  const free = devices.filter((device) => device.state === "free").length;
  return `${free} of ${plural(devices.length, kind)} free. The count changes the speed, not the training. `
    + "0 runs on a worker's CPU.";
}
