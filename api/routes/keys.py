"""Handing out keys, and what their owners have used."""

import logging
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from hubtune.spec import Whole
from hubtune.store import keys, usage
from hubtune.views import Key, NewKey, Page, Role, Usage

from ..gate.access import needs
from ..gate.auth import CurrentCaller
from ..gate.router import guarded_router
from ..services import Injected

log = logging.getLogger(__name__)
router = guarded_router("Access")


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@+-]{0,99}$")]
    """The owner of the jobs and uploads made with it. Several keys may share a name."""
    role: Role = Role.MEMBER
    max_gpus: Whole | None = Field(None, ge=0, le=1_000_000)
    """The most that its jobs hold at once. Default: no cap."""
    max_priority: Whole = Field(0, ge=0, le=1000)


@router.post("/keys", status_code=201, openapi_extra=needs(Role.ADMIN))
def create_key(asked: KeyRequest, caller: CurrentCaller, services: Injected) -> NewKey:
    """This is the only time that `secret` is shown."""
    with services.database.write() as session:
        key = keys.create(session, **dict(asked))
    log.info("%s made the %s key %s for %s", caller.name, key.role, key.id, key.name)
    return key


@router.get("/keys", openapi_extra=needs(Role.ADMIN))
def list_keys(services: Injected) -> Page[Key]:
    """Oldest first, all in one page."""
    with services.database.read() as session:
        return Page(data=keys.listed(session))


@router.post("/keys/{key_id}/revoke", openapi_extra=needs(Role.ADMIN))
def revoke_key(key_id: str, caller: CurrentCaller, services: Injected) -> Key:
    """Its sign-ins end with it. Its jobs carry on."""
    with services.database.write() as session:
        key = keys.revoke(session, key_id)
    log.info("%s revoked the key %s of %s", caller.name, key.id, key.name)
    return key


@router.get("/usage")
def list_usage(services: Injected) -> Page[Usage]:
    """GPU time by owner, that of deleted jobs included."""
    with services.database.read() as session:
        return Page(data=usage.by_owner(session))
