"""One pass over a sweep: submit, promote and prune its trials, and in the end export the winner.

A pass is one transaction, and goes only by the rows. So any process may run it, at any time.
"""

from collections import defaultdict
from collections.abc import Hashable

from sqlalchemy import select
from sqlalchemy.orm import Session

from hubtune.comparison import Scores, lead_of
from hubtune.declaration import Metric
from hubtune.errors import ErrorCode, ErrorInfo, Refusal
from hubtune.reports import Replicates, Resolved
from hubtune.search import comparable
from hubtune.search.halving import Run, judge, merit_of
from hubtune.search.sampling import next_point
from hubtune.search.space import PREFIX, SPACE, Point, own_space, reading_of
from hubtune.store.lifecycle import jobs, sweeps, trials
from hubtune.store.lifecycle.trials import Entrant
from hubtune.store.sql.sweep_tables import Sweep
from hubtune.store.sql.tables import Job
from hubtune.sweeps import SweepSpec
from hubtune.views import LIVE_STATES, JobState
from hubtune.wording import counted

MOST_WAITING = 4
"""New trials in the queue. Others' jobs get their turn in between."""
MOST_FAILED_EXPORTS = 2
"""The cause is then one that all trials share, so finishing the others would only waste devices."""


def marks_of_live(session: Session) -> dict[str, Hashable]:
    """For each live sweep, a value that changes whenever a pass may have something to do."""
    live = Sweep.state.in_(LIVE_STATES)
    budgets = dict(session.execute(select(Sweep.id, Sweep.max_gpu_hours).where(live)).all())
    if not budgets:
        return {}
    rows = select(Job.sweep_id, Job.id, Job.state, Job.token, Job.progress, Job.gpu_seconds)
    marks, hours = defaultdict(set), dict.fromkeys(budgets, 0.0)
    for row in session.execute(rows.where(Job.sweep_id.in_(budgets))):
        marks[row.sweep_id].add((row.id, row.state, row.token, _has_stepped(row.progress)))
        hours[row.sweep_id] += row.gpu_seconds / 3600
    return {
        sweep_id: (frozenset(marks[sweep_id]), limit and hours[sweep_id] >= limit)
        for sweep_id, limit in budgets.items()
    }


def advance(session: Session, sweep_id: str) -> None:
    sweep = sweeps.lock_sweep(session, sweep_id)
    if not sweep.state.ended:
        try:
            _Pass(session, sweep).run()
        except Refusal as error:
            sweeps.move(session, sweep, JobState.FAILED, error.info)


class _Pass:
    def __init__(self, session: Session, sweep: Sweep) -> None:
        self._session = session
        self._sweep = sweep
        self._spec = SweepSpec.model_validate(sweep.spec)
        self._entrants = trials.locked(session, sweep)

    def run(self) -> None:
        sweep = self._sweep
        if sweep.state is JobState.VALIDATING:
            self._begin()
        if sweep.state is JobState.QUEUED and any(each.job.started_at for each in self._entrants):
            sweeps.move(self._session, sweep, JobState.RUNNING)
        if sweep.ranking is None:
            self._halve()
        if sweep.ranking is not None:
            self._finish([self._entrants[number] for number in sweep.ranking])

    def _begin(self) -> None:
        """Trials go one at a time until one has validated. It tells the metric and the space."""
        sweep, (trial, job) = self._sweep, self._entrants[-1]
        if job.plan is None:
            if job.error and comparable.dooms_all(error := ErrorInfo(**job.error), sweep.search):
                raise Refusal.from_info(error)
            return
        plan = Resolved.model_validate(job.plan)
        if not sweep.search:
            sweep.search = SPACE.dump_python(own_space(self._spec.job, plan), mode="json")
            trial.settings = {f: getattr(plan, f.removeprefix(PREFIX)) for f in sweep.search}
        comparable.check_metric(sweep.search, plan)
        sweep.metric = plan.declaration.metric(plan.best_metric).model_dump()
        sweeps.move(self._session, sweep, JobState.QUEUED)

    @property
    def _metric(self) -> Metric:
        return Metric.model_validate(self._sweep.metric)

    def _runs(self) -> list[Run]:
        return [
            Run([merit_of(at["metrics"], self._metric) for at in each.trial.reached], each.is_lost)
            for each in self._entrants
        ]

    def _halve(self) -> None:
        sweep, budget = self._sweep, self._spec.max_gpu_hours
        standings = judge(self._runs(), sweep.planned_trials, sweep.rungs)
        for entrant in (self._entrants[number] for number in standings.pruned):
            if not entrant.trial.pruned:
                entrant.trial.pruned = True
                # They may take gigabytes. If it is needed after all, it starts again.
                trials.drop_checkpoints(self._session, entrant.job)
        if standings.is_final:
            sweep.ranking = standings.ranking
        elif budget and sum(each.job.gpu_seconds for each in self._entrants) / 3600 >= budget:
            self._stop_for_budget(standings.ranking)
        else:
            for number, earned in standings.may_reach.items():
                if len(self._entrants[number].trial.reached) < earned:
                    self._send_to_next_rung(self._entrants[number])
            self._submit()

    def _send_to_next_rung(self, entrant: Entrant) -> None:
        trials.send_on(self._session, entrant, self._sweep.rungs[len(entrant.trial.reached)].share)

    def _submit(self) -> None:
        sweep, entrants = self._sweep, self._entrants
        space = SPACE.validate_python(sweep.search)
        while len(entrants) < sweep.planned_trials and self._has_room():
            point: Point | None = {}
            if space:
                earlier, runs = [each.trial.settings for each in entrants], self._runs()
                seed, planned = self._spec.seed, sweep.planned_trials
                point = next_point(space, sweep.method, seed, planned, earlier, runs)
            if point is None or self._would_repeat_work(point):
                return
            entrants.append(trials.add(self._session, sweep, len(entrants), point))

    def _has_room(self) -> bool:
        waiting = sum(not (job.started_at or job.state.ended) for _, job in self._entrants)
        return waiting < (MOST_WAITING if self._sweep.metric else 1)

    def _would_repeat_work(self, point: Point) -> bool:
        """The first to read a model goes alone until the others can find what it has cached."""
        reading = reading_of(point)
        twins = [e for e in self._entrants if e.trial.reading == reading and not e.is_lost]
        return bool(twins) and not any(map(_has_filled_caches, twins))

    def _stop_for_budget(self, ranking: list[int]) -> None:
        sweep = self._sweep
        sweep.ranking = [*dict.fromkeys([*ranking, *range(len(self._entrants))])]
        standing = [self._entrants[n] for n in sweep.ranking if not self._entrants[n].is_lost]
        for trial, job in standing[1:]:
            trial.pruned = not trial.is_trained
            jobs.pause(self._session, job.id)
        reported = f"{len(ranking)} of {counted(sweep.planned_trials, 'trial')} had a score"
        spent = f"The budget of GPU time was spent when {reported}, so only the leader is finished."
        sweep.warnings = [*sweep.warnings, spent]

    def _finish(self, ranking: list[Entrant]) -> None:
        """The best that is not lost wins, even one that was pruned."""
        if not (standing := [each for each in ranking if not each.is_lost]):
            raise _lost("No trial could finish", self._entrants)
        unexported = [each for each in ranking if each.trial.is_winner and each.job.error]
        if len(unexported) >= MOST_FAILED_EXPORTS:
            raise _lost("The best trials could not be exported", unexported)
        sweep, winner = self._sweep, standing[0]
        winner.trial.pruned = False
        if not winner.trial.is_trained:
            sweep.best_job_id = sweep.lead = None
            self._send_to_next_rung(winner)
            return
        finalists = [each for each in standing[1:] if each.trial.is_trained]
        if sweep.best_job_id != winner.job.id:
            sweep.best_job_id, sweep.lead = winner.job.id, None
            if finalists:
                lead = lead_of(self._metric, _scores(winner), _scores(finalists[0]))
                sweep.lead = lead.model_dump(mode="json")
        winner.trial.is_winner = True
        # The others wait, since the next would need the test set if the winner's export failed.
        with_others = winner.job.result and self._spec.export == "finalists"
        exported = [winner, *finalists] if with_others else [winner]
        for entrant in exported:
            trials.send_on(self._session, entrant, None)
        if all(each.job.state.ended for each in exported):
            sweeps.move(self._session, sweep, JobState.SUCCEEDED)


def _lost(outcome: str, entrants: list[Entrant]) -> Refusal:
    for trial, job in entrants:
        if job.error:
            error = ErrorInfo(**job.error)
            error.message = f"{outcome}. Trial {trial.number}: {error.message}"
            return Refusal.from_info(error)
    return Refusal(ErrorCode.CANCELLED, "Every trial was cancelled.")


def _has_stepped(progress: dict[str, object] | None) -> bool:
    return bool(progress and progress["step"])


def _has_filled_caches(entrant: Entrant) -> bool:
    trial, job = entrant
    if job.plan is None:
        return False
    embeds = any(phase["name"] == "features" for phase in job.plan["phases"])
    return not embeds or bool(trial.reached) or _has_stepped(job.progress)


def _scores(entrant: Entrant) -> Scores:
    trial, job = entrant
    replicates = Replicates.model_validate(trial.replicates) if trial.replicates else None
    return Scores(job.id, trial.reached[-1]["metrics"], replicates)
