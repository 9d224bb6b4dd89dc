// A sweep's headline figures, its winner, and what the winner's lead is worth.
import { el } from "../lib/dom.js";
import { count, duration, figure, label, metric, percent, secondsBetween } from "../lib/format.js";
import { jobLink } from "../lib/jobs.js";
import { exactText, isLost, ranked, rungName, searchedName, trialName, valueText, winnerOf } from "../lib/sweeps.js";
import { leadNote } from "../parts/lead.js";
import { facts, stat } from "../parts/widgets.js";
import { trainAgain } from "./actions.js";

const METHODS = { grid: "on a grid", random: "drawn at random", tpe: "guided by earlier ones (TPE)" };

export function summary(sweep, caller) {
  const winner = winnerOf(sweep);
  return [el("div.stats", figures(sweep, winner)), winner && winnerCard(sweep, winner, caller)];
}

function figures(sweep, winner) {
  const { trials, spec, finished_at } = sweep;
  const total = (stepsOf) => trials.reduce((sum, trial) => sum + stepsOf(trial), 0);
  const steps = total((trial) => trial.steps);
  // The steps that a failed trial never took are no saving.
  const planned = total((trial) => (trial.state === "failed" ? trial.steps : trial.planned_steps));
  return [
    score(sweep, winner),
    stat("Trials", count(sweep.planned_trials), METHODS[sweep.method] ?? sweep.method),
    stat("Steps", count(steps), planned > 0 && `${percent(steps / planned)} of training ${count(trials.length)} in full`),
    stat("Device time", duration(sweep.gpu_seconds), spec.max_gpu_hours && `of a budget of ${figure(spec.max_gpu_hours)} h`),
    stat(finished_at ? "Took" : "Since its start", duration(secondsBetween(sweep.created_at, finished_at))),
  ];
}

function score(sweep, winner) {
  const [leader] = ranked(sweep);
  if (leader?.score == null || isLost(leader, sweep)) return null;
  const { name, higher_is_better } = sweep.metric;
  const where = winner ? "validation" : `${trialName(leader)}, ${rungName(sweep.rungs[leader.scores.length - 1]).toLowerCase()}`;
  return stat(`${label(name)}, ${winner ? "winner" : "leader"}`, metric(name, leader.score),
    higher_is_better ? where : `${where}; lower is better`);
}

function winnerCard(sweep, winner, caller) {
  const runnerUp = sweep.trials.find((trial) => trial.job_id === sweep.lead?.over_job_id);
  const link = (trial) => el("a", { href: jobLink(trial.job_id) }, trialName(trial));
  return el("section.card.stack.winner",
    el("div.heading",
      el("h2", `Winner: ${trialName(winner)}`),
      el("div.actions",
        trainAgain(winner, caller, "Train again with these", { class: "button" }),
        winner.state === "succeeded" && el("a.button.primary", { href: `${jobLink(winner.job_id)}/use` }, "Use the model"),
      ),
    ),
    facts(Object.entries(winner.settings).map(([field, value]) =>
      [searchedName(field), field === "model" ? exactText(value) : valueText(field, value)])),
    sweep.lead
      ? leadNote(sweep.lead, link(winner), runnerUp ? link(runnerUp) : "a deleted trial")
      : el("p.muted", "No other trial trained to the end, so the winner's lead could not be tested."),
  );
}
