"""Webhook deliveries, each a row written with its change of state, and the secrets that sign them.

A sender leases a delivery for one try. If it dies, the lease runs out and another tries again.
"""

import base64
import json
import random
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Select, delete, or_, select, update
from sqlalchemy.orm import Session, aliased

from hubtune.settings import Settings
from hubtune.store.sql.database import now, upsert
from hubtune.store.sql.sweep_tables import Sweep
from hubtune.store.sql.tables import Delivery, Job, WebhookSecret
from hubtune.views import DeliveryState

SECRET_PREFIX = "whsec_"
GONE = 410

_PENDING = Delivery.state == DeliveryState.PENDING
_LONGEST_PAUSE_SECONDS = 3600
_OLD_SECRET_LIFETIME = timedelta(hours=24)


@dataclass(frozen=True)
class TryResult:
    """What came of one try."""

    status: int | None = None
    error: str | None = None
    retry_after_seconds: float = 0


def enqueue(session: Session, job: Job, reason: str | None) -> None:
    """Tell the locked job's receiver, if it has one, of the `state` event just written."""
    if job.spec.get("webhook_url") and (job.state.ended or not job.sweep_id):
        metrics = job.result["metrics"] if job.result else None
        own = {"tags": job.spec["tags"], "reason": reason, "metrics": metrics}
        _enqueue(session, "job", job, own | ({"sweep_id": job.sweep_id} if job.sweep_id else {}))


def enqueue_of_sweep(session: Session, sweep: Sweep) -> None:
    """Tell the locked sweep's receiver, if it has one, of its new state."""
    if sweep.spec["webhook_url"]:
        best = session.get(Job, sweep.best_job_id) if sweep.best_job_id else None
        own = {
            "tags": sweep.spec["job"]["tags"],
            "best_job_id": sweep.best_job_id,
            "metrics": best.result["metrics"] if best and best.result else None,
            "lead": sweep.lead,
        }
        _enqueue(session, "sweep", sweep, own)


def _enqueue(session: Session, kind: str, row: Job | Sweep, own: dict[str, Any]) -> None:
    refused = select(Delivery.id).where(Delivery.job_id == row.id, Delivery.status == GONE)
    if session.scalar(refused.exists().select()):
        return
    url = row.spec["webhook_url"]
    data = {
        "id": row.id,
        "name": row.spec["name"],
        "owner": row.owner,
        "state": row.state,
        "event_id": row.event_count,
        "error": row.error,
        **own,
    }
    message = {"type": f"{kind}.{row.state}", "timestamp": row.updated_at.isoformat(), "data": data}
    session.add(
        Delivery(
            job_id=row.id,
            id=row.event_count,
            type=message["type"],
            body=json.dumps(message, separators=(",", ":")),
            owner=row.owner,
            url=url,
            receiver=urlsplit(url).netloc.rpartition("@")[2].lower(),
            created_at=row.updated_at,
            next_try_at=row.updated_at,
        )
    )


def any_due(session: Session, busy_receivers: Collection[str]) -> bool:
    return bool(session.scalar(_due(now(session), busy_receivers).exists().select()))


def claim_next(
    session: Session, busy_receivers: Collection[str], lease_seconds: float
) -> Delivery | None:
    moment = now(session)
    longest_due = _due(moment, busy_receivers).order_by(Delivery.next_try_at).limit(1)
    if delivery := session.scalar(longest_due.with_for_update(skip_locked=True)):
        delivery.tries += 1
        delivery.last_tried_at = moment
        delivery.leased_until = moment + timedelta(seconds=lease_seconds)
    return delivery


def record(session: Session, claimed: Delivery, answer: TryResult, settings: Settings) -> None:
    # Its job's row comes first, as ever: a change of state or a deletion then waits for this.
    table = Sweep if claimed.type.startswith("sweep.") else Job
    subject = session.get(table, claimed.job_id, with_for_update={"key_share": True})
    delivery = session.get(Delivery, (claimed.job_id, claimed.id), with_for_update=True)
    if delivery is None or delivery.tries != claimed.tries:  # Another sender has taken it over.
        return
    moment = now(session)
    delivery.status, delivery.error = answer.status, answer.error
    delivery.leased_until = delivery.next_try_at = None
    if answer.error is None:
        delivery.state = DeliveryState.DELIVERED
    elif answer.status == GONE:
        session.execute(
            update(Delivery)
            .where(Delivery.job_id == delivery.job_id, _PENDING)
            .values(state=DeliveryState.FAILED, error=answer.error, next_try_at=None)
        )
    elif (moment - delivery.created_at).total_seconds() > settings.webhook_give_up_seconds:
        delivery.state = DeliveryState.FAILED
    else:
        delivery.state = DeliveryState.PENDING
        pause = settings.webhook_backoff_seconds * 2 ** min(delivery.tries - 1, 30)
        pause = min(max(pause, answer.retry_after_seconds), _LONGEST_PAUSE_SECONDS)
        delivery.next_try_at = moment + timedelta(seconds=pause * random.uniform(1, 1.2))
    if subject is None:
        forget(session, claimed.job_id)


def retry(session: Session, job_id: str) -> None:
    """Make all that the job has not delivered due now."""
    session.execute(
        update(Delivery)
        .where(Delivery.job_id == job_id, Delivery.state != DeliveryState.DELIVERED)
        .values(state=DeliveryState.PENDING, next_try_at=now(session))
    )


def forget(session: Session, job_id: str) -> None:
    """For a deleted job. What is still to be sent stays until it has been."""
    session.execute(delete(Delivery).where(Delivery.job_id == job_id, ~_PENDING))


def secrets_of(session: Session, owner: str) -> list[str]:
    """The owner's secret, made at first need, and then the one before while that still signs."""
    row = _secret_row(session, owner)
    if row.previous and row.previous_until and row.previous_until > now(session):
        return [row.secret, row.previous]
    return [row.secret]


def rotate_secret(session: Session, owner: str) -> str:
    row = _secret_row(session, owner)
    row.previous, row.previous_until = row.secret, now(session) + _OLD_SECRET_LIFETIME
    row.secret = _new_secret()
    return row.secret


def _due(moment: datetime, busy_receivers: Collection[str]) -> Select[Delivery]:
    other = aliased(Delivery)
    ahead = select(other.id).where(
        other.job_id == Delivery.job_id,
        other.id < Delivery.id,
        other.next_try_at.is_not(None),
    )
    return select(Delivery).where(
        Delivery.next_try_at <= moment,
        or_(Delivery.leased_until.is_(None), Delivery.leased_until <= moment),
        Delivery.receiver.not_in(busy_receivers),
        ~ahead.exists(),
    )


def _secret_row(session: Session, owner: str) -> WebhookSecret:
    first = upsert(session, WebhookSecret).values(owner=owner, secret=_new_secret())
    session.execute(first.on_conflict_do_nothing())
    return session.get_one(WebhookSecret, owner, with_for_update=True)


def _new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
