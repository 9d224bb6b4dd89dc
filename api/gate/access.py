"""What a key may do: its role, whose jobs it may change, and its caps."""

from typing import Any

from hubtune.errors import ErrorCode, Forbidden
from hubtune.guards.credentials import spec_without_secrets
from hubtune.store.keys import Caller
from hubtune.views import JobView, Role

ROLE_FIELD = "x-least-role"
_RANKS = {Role.VIEWER: 0, Role.MEMBER: 1, Role.ADMIN: 2}


def needs(role: Role) -> dict[str, Any]:
    """For a route's `openapi_extra`. Without it, a viewer may read and a member may write."""
    return {ROLE_FIELD: role}


def require_role(caller: Caller, least: Role) -> None:
    if _RANKS[caller.role] < _RANKS[least]:
        raise Forbidden(
            ErrorCode.FORBIDDEN,
            f"This needs the role {least}, and this key has the role {caller.role}.",
            hint=f"An admin can make one: hubtune keys create {caller.name} --role {least}",
        )


def require_owner(caller: Caller, owner: str) -> None:
    if caller.role is not Role.ADMIN and caller.name != owner:
        raise Forbidden(
            ErrorCode.FORBIDDEN,
            f"This belongs to {owner}.",
            hint="Only its owner and an admin can change it.",
        )


def require_within_caps(caller: Caller, *, gpus: int, priority: int) -> None:
    for field, asked, cap in (
        ("gpus", gpus, caller.max_gpus),
        ("priority", priority, caller.max_priority),
    ):
        if cap is not None and asked > cap:
            raise Forbidden(
                ErrorCode.LIMIT_EXCEEDED,
                f"`{field}` is {asked}, and the key of {caller.name} allows at most {cap}.",
                param=field,
                hint=f"Lower it, or ask an admin for a key with a higher --max-{field}.",
            )


def as_seen_by(caller: Caller, job: JobView) -> JobView:
    """The credentials in a job's URIs are for its owner alone, not even for an admin."""
    if caller.name == job.owner and caller.role is not Role.VIEWER:
        return job
    return job.model_copy(update={"spec": spec_without_secrets(job.spec)})
