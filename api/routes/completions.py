"""OpenAI's chat completions and its list of models, so that its clients can talk to a job."""

import json
import time
from typing import Annotated, Any

from fastapi import BackgroundTasks, Body, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example

from hubtune.errors import ErrorCode, NotFound, Refusal
from hubtune.store import language_models
from hubtune.store.sql.tables import new_id
from hubtune.views import Role

from ..gate.access import needs
from ..gate.router import guarded_router
from ..services import Injected, Services
from .completion_replies import Completion, Model, ModelList, TokenUsage, as_events, choice_of
from .completion_requests import CompletionRequest
from .predict import predictions_for

router = guarded_router("OpenAI", "/v1")

_EXAMPLES = {
    "chat": Example(
        value={"model": "THE JOB'S ID", "messages": [{"role": "user", "content": "A latte."}]}
    )
}
_STREAM: dict[str, Any] = {"content": {"text/event-stream": {"schema": {"type": "string"}}}}


@router.post(
    "/chat/completions",
    response_model=Completion,
    responses={200: _STREAM},
    openapi_extra=needs(Role.VIEWER),
)
async def create_chat_completion(
    body: Annotated[CompletionRequest, Body(openapi_examples=_EXAMPLES)],
    services: Injected,
    afterwards: BackgroundTasks,
) -> Completion | Response:
    """With `stream`, the chunks arrive together, once the whole reply has been written."""
    instances = await run_in_threadpool(_instances, body, services)
    await run_in_threadpool(get_model, body.model, services)
    answers = await _replies(services, body.model, instances, afterwards)
    if "prompt_tokens" not in answers[0]:
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            "An earlier version of hubtune made this job's export, which does not count tokens.",
            param="model",
            hint=f"Use POST /jobs/{body.model}/predict, or train the job again.",
        )
    read = answers[0]["prompt_tokens"]
    written = sum(each["completion_tokens"] for each in answers)
    completion = Completion(
        id=f"chatcmpl-{new_id()}",
        created=int(time.time()),
        model=body.model,
        choices=[choice_of(index, answer, body) for index, answer in enumerate(answers)],
        truncated=answers[0].get("truncated", False),
        usage=TokenUsage(
            prompt_tokens=read, completion_tokens=written, total_tokens=read + written
        ),
    )
    if not body.stream:
        return completion
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return Response(as_events(completion, with_usage=with_usage), media_type="text/event-stream")


@router.get("/models")
def list_models(services: Injected) -> ModelList:
    """The jobs that have trained a language model, newest first."""
    with services.database.read() as session:
        return ModelList(data=[*map(_as_model, language_models.find(session))])


@router.get("/models/{job_id}")
def get_model(job_id: str, services: Injected) -> Model:
    with services.database.read() as session:
        found = language_models.find(session, job_id)
    if not found:
        raise NotFound(
            ErrorCode.NOT_FOUND,
            f"{job_id[:200]!r} is not the id of a job that has trained a language model.",
            param="model",
            hint="GET /v1/models lists those jobs.",
        )
    return _as_model(found[0])


def _instances(body: CompletionRequest, services: Services) -> list[dict[str, Any]]:
    """The chat is stored once for each choice, so each copy counts against the limits."""
    instances, settings = body.instances(), services.settings
    size = len(json.dumps(instances[0], ensure_ascii=False))
    if body.n > 1 and (
        body.n > settings.max_predict_instances or body.n * size > settings.max_request_bytes
    ):
        raise Refusal(
            ErrorCode.LIMIT_EXCEEDED,
            f"{body.n} choices of this chat are more than one request may hold.",
            param="n",
            hint="Lower `n`, or raise HUBTUNE_MAX_PREDICT_INSTANCES or HUBTUNE_MAX_REQUEST_BYTES.",
        )
    return instances


def _as_model(job: language_models.LanguageModel) -> Model:
    return Model(id=job.id, created=int(job.created_at.timestamp()), owned_by=job.owner)


async def _replies(
    services: Services, job_id: str, instances: list[Any], afterwards: BackgroundTasks
) -> list[dict[str, Any]]:
    try:
        return await predictions_for(services, job_id, instances, afterwards)
    except Refusal as error:  # This caller sent no instances.
        message = error.message.replace("Instance 0", "The chat", 1)
        raise Refusal(error.code, message, param="messages") from error
