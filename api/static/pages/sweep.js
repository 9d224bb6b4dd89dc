// One sweep: how it stands, its trials, their curves, and their scores against their settings.
import { get } from "../lib/api.js";
import { el, redraw, setTitle } from "../lib/dom.js";
import { dotted, learnMetric, moment, plural } from "../lib/format.js";
import { hasEnded, readableUri } from "../lib/jobs.js";
import { SWEEPS_LINK, shareDecided, sweepName, tally } from "../lib/sweeps.js";
import { followSubject, notFound } from "../parts/subject.js";
import { badge, bar, problem, warning } from "../parts/widgets.js";
import { actions } from "../sweep/actions.js";
import { trialCurves } from "../sweep/curves.js";
import { settingCharts } from "../sweep/setting-charts.js";
import { summary } from "../sweep/summary.js";
import { trialTable } from "../sweep/trials.js";

const WARNINGS_SHOWN = 2;

export default function sweepPage({ signal, caller, id }) {
  const [header, figures] = [el("div.job-header"), el("div.stack")];
  const curves = trialCurves(signal);
  const parts = [trialTable(caller, curves.pick), curves, settingCharts(signal)];
  const body = el("div.stack.sweep", { hidden: true }, figures, parts.map((part) => part.node));
  const { notice, act, leaveAfter } = followSubject(signal, read, SWEEPS_LINK);
  let drawn;

  async function read() {
    let sweep;
    try {
      sweep = await get(`sweeps/${id}`, {}, signal);
    } catch (error) {
      if (error.status !== 404) throw error;
      body.hidden = true;
      redraw(header, notFound("sweep", id, SWEEPS_LINK));
      return 3600;
    }
    if (sweep.metric) learnMetric(sweep.metric);
    body.hidden = false;
    drawHeader(sweep);
    redraw(figures, summary(sweep, caller));
    const shown = JSON.stringify([sweep.trials, sweep.best_job_id, sweep.search, sweep.rungs, sweep.metric]);
    if (shown !== drawn) for (const part of parts) part.update(sweep);
    drawn = shown;
    return hasEnded(sweep) ? 15 : 2;
  }

  function drawHeader(sweep) {
    const { job } = sweep.spec;
    setTitle(sweepName(sweep));
    redraw(header,
      el("div.heading", el("h1", sweepName(sweep)), badge(sweep.state), el("div.actions", actions(sweep, caller, act, leaveAfter))),
      el("p.muted", dotted(!sweep.search.model && readableUri(job.model), readableUri(job.dataset), sweep.owner, moment(sweep.created_at))),
      !hasEnded(sweep) && el("div.card.busy", el("p", tally(sweep)), bar(shareDecided(sweep), "Progress")),
      sweep.error && problem(sweep.error),
      warnings(sweep.warnings),
    );
  }

  return [header, notice, body];
}

/** Each trial that fails adds one. */
function warnings(texts) {
  const rest = texts.slice(WARNINGS_SHOWN);
  return [
    texts.slice(0, WARNINGS_SHOWN).map(warning),
    rest.length > 0 && el("details", { id: "warnings" }, el("summary", plural(rest.length, "more warning")), rest.map(warning)),
  ];
}
