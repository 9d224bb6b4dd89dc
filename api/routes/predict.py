"""Trying a trained model. A worker answers; the API only waits."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import BackgroundTasks, Body
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example
from pydantic import Field

from hubtune.chats import Sampling
from hubtune.errors import ErrorCode, HubtuneError, Refusal, Unavailable
from hubtune.store import predictions, queries
from hubtune.views import Predictions, Role, writes_text

from ..gate.access import needs
from ..gate.router import guarded_router
from ..services import Injected, Services

FIRST_POLL_SECONDS = 0.01
SLOWEST_POLL_SECONDS = 0.04

router = guarded_router("Models", "/jobs/{job_id}")

_EXAMPLES = {
    "texts": Example(value={"instances": ["My card has not arrived."]}),
    "images": Example(value={"instances": [{"b64": "THE FILE, IN BASE64"}]}),
    "passages": Example(value={"instances": [{"question": "Who won?", "context": "Ann won."}]}),
    "chats": Example(
        value={"instances": [{"messages": [{"role": "user", "content": "Hi!"}]}], "temperature": 1}
    ),
    "tables": Example(
        value={
            "instances": [
                {
                    "question": "How old is she?",
                    "table": {"header": ["Name", "Age"], "rows": [["Ann", 31], ["Bo", 27]]},
                    "history": [{"question": "Who is the eldest?", "answer": "Ann"}],
                }
            ]
        }
    ),
}


class PredictBody(Sampling):
    """TensorFlow Serving's row format. A language model also takes the settings of its reply,
    which apply to each instance that has none of its own."""

    instances: list[Any] = Field(
        min_length=1,
        description='Each is a text, a pair of texts, or a file as `{"b64": ...}`. Where the '
        "job's `resolved.declaration` is `keyed`, it is an object with each input under its "
        'name, such as `{"question", "context"}` or `{"messages"}`.',
    )
    signature_name: Literal["serving_default"] = "serving_default"


@router.post("/predict", openapi_extra=needs(Role.VIEWER))
async def predict(
    job_id: str,
    body: Annotated[PredictBody, Body(openapi_examples=_EXAMPLES)],
    services: Injected,
    afterwards: BackgroundTasks,
) -> Predictions:
    """The first call loads the model, so it takes longer than those after it."""
    instances = body.instances
    fields = {*Sampling.model_fields}
    if sampling := body.model_dump(include=fields, exclude_unset=True, exclude_none=True):
        instances = await run_in_threadpool(_with_sampling, services, job_id, instances, sampling)
    return Predictions(predictions=await predictions_for(services, job_id, instances, afterwards))


async def predictions_for(
    services: Services, job_id: str, instances: list[Any], afterwards: BackgroundTasks
) -> list[Any]:
    prediction_id = await run_in_threadpool(_ask, services, job_id, instances)
    asked_at = time.monotonic()
    answers = None
    try:
        while answers is None:
            waited = time.monotonic() - asked_at
            await asyncio.sleep(min(max(waited / 10, FIRST_POLL_SECONDS), SLOWEST_POLL_SECONDS))
            answers = await run_in_threadpool(_poll, services, prediction_id)
    except HubtuneError:
        await run_in_threadpool(_discard, services, prediction_id)
        raise
    afterwards.add_task(_discard, services, prediction_id)
    return answers


def _with_sampling(
    services: Services, job_id: str, instances: list[Any], sampling: dict[str, Any]
) -> list[Any]:
    with services.database.read() as session:
        resolved = queries.job(session, job_id).resolved
    if resolved is None:  # It has no model, which asking will say.
        return instances
    if not writes_text(resolved.declaration):
        name = next(iter(sampling))
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"`{name}` is for language models, and this job's task is {resolved.task}.",
            param=name,
            hint="Leave it out.",
        )
    [taken] = resolved.declaration.inputs

    def named(text: str) -> dict[str, Any]:
        is_chat = taken.type == "messages"
        return {taken.name: [{"role": "user", "content": text}] if is_chat else text}

    instances = [named(each) if isinstance(each, str) else each for each in instances]
    return [sampling | each if isinstance(each, dict) else each for each in instances]


def _ask(services: Services, job_id: str, instances: list[Any]) -> str:
    _check(instances, services.settings.max_predict_instances)
    with services.database.write() as session:
        asked = predictions.ask(session, job_id, instances, services.settings)
    services.scheduler.announce_prediction(asked.preferred_worker)
    return asked.id


def _poll(services: Services, prediction_id: str) -> list[Any] | None:
    with services.database.read() as session:
        return predictions.poll(session, prediction_id, services.settings)


def _discard(services: Services, prediction_id: str) -> None:
    with suppress(Unavailable), services.database.write() as session:  # It expires anyway.
        predictions.discard(session, prediction_id)


def _check(instances: list[Any], limit: int) -> None:
    if len(instances) > limit:
        raise Refusal(
            ErrorCode.LIMIT_EXCEEDED,
            f"{len(instances):,} instances are over the limit of {limit:,}.",
            param="instances",
            hint="Send them in several requests, or raise HUBTUNE_MAX_PREDICT_INSTANCES.",
        )
    for index, instance in enumerate(instances):
        if fault := _fault_of(instance):
            raise Refusal(
                ErrorCode.INVALID_INSTANCE,
                f"Instance {index} {fault}.",
                param="instances",
                hint="The job's `resolved.declaration.inputs` says what it takes. "
                'Send a file as {"b64": "its bytes in base64"}.',
            )


def _fault_of(instance: Any) -> str | None:
    """What would keep it from reaching the model, which checks an object's fields itself."""
    match instance:
        case {"b64": encoded, **others}:
            is_file = isinstance(encoded, str) and encoded.isascii() and not others
            return None if is_file else "is not a file in base64"
        case str() | [str(), str()] | dict():
            try:
                json.dumps(instance, ensure_ascii=False, allow_nan=False).encode()
            except UnicodeEncodeError:
                return "holds half of a surrogate pair, which is not Unicode text"
            except ValueError:
                return "holds NaN or an infinite number"
            return None
    return "is neither a text, a pair of them, a file, nor an object of named inputs"
