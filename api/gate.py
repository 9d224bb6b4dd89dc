"""What a request passes before its route reads a byte of it: the key, and the size limit."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders
from starlette.types import Message

from hubtune.errors import ErrorCode, Refusal
from hubtune.views import ErrorBody

from .auth import authenticate
from .problems import TooLarge
from .services import services_of


def guarded_router(tag: str, prefix: str = "") -> APIRouter:
    """A router whose routes all need a key."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_GuardedRoute,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only tells the API docs.
        responses={
            "4XX": {"model": ErrorBody, "description": "The request is at fault."},
            "5XX": {"model": ErrorBody, "description": "The server, or a service, is."},
        },
    )


def size_limited(request: Request, limit: int, variable: str) -> Request:
    """The same request, refused as soon as it declares or sends more than `limit` bytes."""
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise TooLarge(limit, variable)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise TooLarge(limit, variable)
        return message

    return Request(request.scope, receive)


class _GuardedRoute(APIRoute):
    """A dependency would be too late: FastAPI reads and parses the whole body first."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            services = await services_of(request)
            request.state.caller = await run_in_threadpool(authenticate, request, services.database)
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                # PostgreSQL cannot even compare text with it.
                raise Refusal(ErrorCode.INVALID_REQUEST, "The URL holds a NUL character.")
            if self.body_field:
                # `curl -d` calls its JSON a form, unless told otherwise.
                MutableHeaders(scope=request.scope)["Content-Type"] = "application/json"
                limit = services.settings.max_request_bytes
                request = size_limited(request, limit, "HUBTUNE_MAX_REQUEST_BYTES")
            return await handle(request)

        return guarded
