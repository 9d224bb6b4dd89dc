"""A prediction is an expiring row: the API asks, and one worker claims and answers."""

from datetime import timedelta
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session, undefer

from hubtune.errors import (
    Conflict,
    ErrorCode,
    ErrorInfo,
    NotFound,
    Refusal,
    Unavailable,
)
from hubtune.store.database import now
from hubtune.store.tables import Artifact, Job, Prediction, Worker, new_id

SAVED_MODEL = "saved_model.tar.gz"


def ask(session: Session, job_id: str, instances: list[Any], *, timeout_seconds: float) -> str:
    """Returns the prediction's id, to announce once the transaction has been committed."""
    state = session.scalar(select(Job.state).where(Job.id == job_id))
    if state is None:
        raise NotFound(ErrorCode.NOT_FOUND, f"There is no job {job_id!r}.")
    if session.get(Artifact, (job_id, SAVED_MODEL)) is None:
        raise Conflict(
            ErrorCode.INVALID_STATE,
            f"The job has no trained model to predict with (its state is {state}).",
            hint="Predict with a job that has trained and succeeded.",
        )
    moment = now(session)
    online = select(Worker.name).where(Worker.online_until > moment, ~Worker.stopping)
    if session.scalar(online.limit(1)) is None:
        raise Unavailable(
            ErrorCode.UNAVAILABLE,
            "No worker is online to answer.",
            hint="Start one with `hubtune worker`.",
        )
    prediction = Prediction(
        id=new_id(),
        job_id=job_id,
        instances=instances,
        # Its own time, after that of a prediction ahead of it that hangs.
        expires_at=moment + timedelta(seconds=2 * timeout_seconds),
    )
    session.add(prediction)
    return prediction.id


def poll(session: Session, prediction_id: str) -> list[Any] | None:
    """The predictions, or None while they are awaited. Raises what went wrong."""
    prediction = session.get(Prediction, prediction_id)
    if prediction and prediction.error:
        error = ErrorInfo.model_validate(prediction.error)
        bad_input = error.code in (ErrorCode.INVALID_INSTANCE, ErrorCode.LIMIT_EXCEEDED)
        raise (Refusal if bad_input else Unavailable).from_info(error)
    if prediction and prediction.predictions is not None:
        return prediction.predictions
    if prediction is None or prediction.expires_at <= now(session):
        raise Unavailable(
            ErrorCode.TIMED_OUT,
            "No worker answered in time.",
            hint="Send fewer instances, or raise HUBTUNE_PREDICT_TIMEOUT_SECONDS.",
        )
    return None


def discard(session: Session, prediction_id: str) -> None:
    session.execute(delete(Prediction).where(Prediction.id == prediction_id))


def claim_next(session: Session, worker: str) -> Prediction | None:
    prediction = session.scalar(
        select(Prediction)
        .where(Prediction.worker.is_(None), Prediction.expires_at > now(session))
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


def any_unclaimed(session: Session) -> bool:
    unclaimed = select(Prediction.id).where(Prediction.worker.is_(None))
    return session.scalar(unclaimed.limit(1)) is not None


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
