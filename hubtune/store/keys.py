"""API keys and dashboard sign-ins. Only their SHA-256 is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Select, delete, select, update
from sqlalchemy.orm import Session

from hubtune.store.database import now, upsert
from hubtune.store.tables import ApiKey, SignIn, new_id

ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    key_id: str
    name: str
    role: str


def new_secret() -> str:
    # With 256 random bits there is nothing to guess, so a slow hash would add nothing.
    return f"ht_{secrets.token_urlsafe(32)}"


def set_admin_key(session: Session, secret: str) -> None:
    """Make this the admin's one key. An earlier one stops working, and its sign-ins with it."""
    moment, digest = now(session), _digest(secret)
    session.execute(
        upsert(session, ApiKey)
        .values(id=new_id(), name=ADMIN, role=ADMIN, sha256=digest, created_at=moment)
        .on_conflict_do_update(index_elements=["sha256"], set_={"revoked_at": None})
    )
    session.execute(
        update(ApiKey)
        .where(ApiKey.name == ADMIN, ApiKey.sha256 != digest, ApiKey.revoked_at.is_(None))
        .values(revoked_at=moment)
    )


def caller_with_key(session: Session, secret: str) -> Caller | None:
    return _caller(session, select(ApiKey).where(ApiKey.sha256 == _digest(secret)))


def caller_with_sign_in(session: Session, secret: str) -> Caller | None:
    return _caller(
        session,
        select(ApiKey)
        .join(SignIn, SignIn.key_id == ApiKey.id)
        .where(SignIn.sha256 == _digest(secret), SignIn.expires_at > now(session)),
    )


def add_sign_in(session: Session, caller: Caller, secret: str, lifetime: timedelta) -> datetime:
    """Let `secret` stand for the caller's key. Returns when it expires."""
    moment = now(session)
    session.execute(delete(SignIn).where(SignIn.expires_at <= moment))
    session.add(SignIn(sha256=_digest(secret), key_id=caller.key_id, expires_at=moment + lifetime))
    return moment + lifetime


def remove_sign_in(session: Session, secret: str) -> None:
    session.execute(delete(SignIn).where(SignIn.sha256 == _digest(secret)))


def _caller(session: Session, query: Select[ApiKey]) -> Caller | None:
    key = session.scalar(query.where(ApiKey.revoked_at.is_(None)))
    return Caller(key.id, key.name, key.role) if key else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
