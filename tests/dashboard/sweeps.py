"""A sweep as the scheduler would leave it, for the tests that have no worker."""

from hubtune.spec import JobSpec
from hubtune.store import metrics
from hubtune.store.lifecycle import trials
from hubtune.store.sql.database import now
from hubtune.store.sql.sweep_tables import Sweep
from hubtune.store.sql.tables import new_id
from hubtune.sweeps import SweepSpec
from hubtune.views import JobState
from tests.api.service import SPEC

RATE = "hyperparameters.learning_rate"
SHARES = (0.25, 0.5, 1)
ERROR = {"name": "error", "title": "Error", "higher_is_better": False, "is_share": False}


def reached(*scores):
    pairs = zip(SHARES, scores, strict=False)
    return [{"share": share, "metrics": {ERROR["name"]: score}} for share, score in pairs]


def ended_sweep(service, search, results, name=None):
    """`results` has each trial's settings and its scores. The first wins, and one with none fails.

    It is written whole in one transaction, so that the API's own passes leave it alone.
    """
    spec = SweepSpec(job=JobSpec(**SPEC), search=search, name=name)
    with service.database.write() as session:
        sweep = Sweep(
            id=new_id(),
            owner="admin",
            state=JobState.SUCCEEDED,
            spec=spec.model_dump(mode="json"),
            request_sha256="",
            method="random",
            search=search,
            planned_trials=max(len(results), 12),
            metric=ERROR,
            **dict.fromkeys(["created_at", "updated_at", "finished_at"], now(session)),
        )
        session.add(sweep)
        session.flush()
        for number, (settings, scores) in enumerate(results):
            trial, job = trials.add(session, sweep, number, settings)
            steps = [round(100 * share) for share in SHARES[: len(scores)]]
            trial.reached, trial.planned_steps = reached(*scores), 100
            trial.pruned, job.furthest_step = len(scores) in (1, 2), max(steps, default=0)
            job.state = {0: JobState.FAILED, 3: JobState.SUCCEEDED}.get(len(scores), "cancelled")
            job.error = None if scores else {"code": "non_finite_loss", "message": "It diverged."}
            curve = {"split": "validation", "name": ERROR["name"]}
            for step, score in zip(steps, scores, strict=True):
                if len(scores) > 1:  # The other is pruned before its first epoch ends.
                    metrics.add(session, job, [curve | {"step": step, "value": score}])
            sweep.best_job_id = sweep.best_job_id or job.id
        return sweep.id
