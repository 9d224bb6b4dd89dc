"""A prediction is an expiring row: the API asks, and one worker claims and answers.

A job's predictions all go to the same worker, which therefore has its model warm. Any other takes
those that it leaves waiting.
"""

import hashlib
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, or_, select, update
from sqlalchemy.orm import Session, undefer

from hubtune.errors import Conflict, ErrorCode, ErrorInfo, Refusal, Unavailable
from hubtune.settings import Settings
from hubtune.store.queries import job_state
from hubtune.store.sql.database import now
from hubtune.store.sql.tables import Artifact, Job, Prediction, Worker, new_id
from hubtune.views import SAVED_MODEL

_HEAD_START = timedelta(seconds=1)
_LEAST_SILENCE_SECONDS = 5


def ask(session: Session, job_id: str, instances: list[Any], settings: Settings) -> Prediction:
    """Announce it to its `preferred_worker` once the transaction has been committed."""
    state = job_state(session, job_id)
    if session.get(Artifact, (job_id, SAVED_MODEL)) is None:
        if sweep_id := session.scalar(select(Job.sweep_id).where(Job.id == job_id)):
            raise Conflict(
                ErrorCode.INVALID_STATE,
                "The job is a trial that has not been exported, so it cannot predict.",
                hint=f"Predict with the `best_job_id` of sweep {sweep_id}, once it has ended.",
            )
        raise Conflict(
            ErrorCode.INVALID_STATE,
            f"The job has no trained model to predict with (its state is {state}).",
            hint="Predict with a job that has trained and succeeded.",
        )
    moment = now(session)
    prediction = Prediction(
        id=new_id(),
        job_id=job_id,
        instances=instances,
        preferred_worker=_choose_worker(session, job_id, moment, settings),
        asked_at=moment,
        # Its own time, after that of a prediction ahead of it that hangs.
        expires_at=moment + timedelta(seconds=2 * settings.predict_timeout_seconds),
    )
    session.add(prediction)
    return prediction


def poll(session: Session, prediction_id: str, settings: Settings) -> list[Any] | None:
    """The predictions, or None while they are awaited. Raises what went wrong."""
    prediction = session.get(Prediction, prediction_id)
    if prediction and prediction.error:
        error = ErrorInfo.model_validate(prediction.error)
        bad_input = error.code in (ErrorCode.INVALID_INSTANCE, ErrorCode.LIMIT_EXCEEDED)
        raise (Refusal if bad_input else Unavailable).from_info(error)
    if prediction and prediction.predictions is not None:
        return prediction.predictions
    moment = now(session)
    if prediction is None or prediction.expires_at <= moment:
        raise Unavailable(
            ErrorCode.TIMED_OUT,
            "No worker answered in time.",
            hint="Send fewer instances, or raise HUBTUNE_PREDICT_TIMEOUT_SECONDS.",
        )
    if prediction.asked_at > moment - _HEAD_START:
        return None
    if prediction.worker is None:
        _choose_worker(session, prediction.job_id, moment, settings)  # Is there still one?
    elif session.get_one(Worker, prediction.worker).online_until <= moment:
        raise Unavailable(
            ErrorCode.UNAVAILABLE,
            f"Worker {prediction.worker} went offline before it answered.",
            hint="Try again.",
        )
    return None


def discard(session: Session, prediction_id: str) -> None:
    session.execute(delete(Prediction).where(Prediction.id == prediction_id))


def claim_next(session: Session, worker: str) -> Prediction | None:
    prediction = session.scalar(
        select(Prediction)
        .where(_open_to(worker, now(session)))
        .order_by(Prediction.expires_at)
        .limit(1)
        .options(undefer(Prediction.instances))
        .with_for_update(skip_locked=True)
    )
    if prediction:
        prediction.worker = worker
    return prediction


def hand_back(session: Session, worker: str) -> None:
    """Let any worker answer what this one claimed and never will."""
    session.execute(
        update(Prediction)
        .where(Prediction.worker == worker, Prediction.predictions.is_(None))
        .values(worker=None)
    )


def any_for(session: Session, worker: str) -> bool:
    claimable = select(Prediction.id).where(_open_to(worker, now(session)))
    return session.scalar(claimable.limit(1)) is not None


def answer(
    session: Session, prediction_id: str, predictions: list[Any], error: ErrorInfo | None = None
) -> None:
    session.execute(
        update(Prediction)
        .where(Prediction.id == prediction_id)
        .values(instances=[], predictions=predictions, error=error and error.model_dump())
    )


def sweep(session: Session) -> None:
    session.execute(delete(Prediction).where(Prediction.expires_at <= now(session)))


def _open_to(worker: str, moment: datetime) -> ColumnElement[bool]:
    turn = or_(Prediction.preferred_worker == worker, Prediction.asked_at <= moment - _HEAD_START)
    return and_(Prediction.worker.is_(None), Prediction.expires_at > moment, turn)


def _choose_worker(session: Session, job_id: str, moment: datetime, settings: Settings) -> str:
    # A killed worker counts as online for a whole lease, which is long for a caller to wait.
    silence = timedelta(seconds=max(_LEAST_SILENCE_SECONDS, 3 * settings.heartbeat_seconds))
    workers = session.execute(
        select(Worker.name, Worker.draining).where(
            Worker.online_until > moment, Worker.last_seen_at > moment - silence, ~Worker.stopping
        )
    ).all()
    if not workers:
        raise Unavailable(
            ErrorCode.UNAVAILABLE,
            "No worker is online to answer.",
            hint="Start one with `hubtune worker`.",
        )
    # Rendezvous hashing: a worker that comes or goes moves no other worker's jobs.
    ranks = {
        name: (draining, hashlib.sha256(f"{job_id}/{name}".encode()).digest())
        for name, draining in workers
    }
    return min(ranks, key=ranks.__getitem__)
