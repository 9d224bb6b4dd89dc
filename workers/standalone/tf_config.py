"""`TF_CONFIG`, which tells each pod of a job who it is and where the others are."""

import re
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import Cluster, Role, RoleName
from hubtune.spec import JobSpec, StrategyName

_ROLES: dict[str, RoleName] = {"chief": "chief", "master": "chief", "worker": "worker", "ps": "ps"}
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", re.ASCII)
_SHAPE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class _Task(BaseModel):
    type: str
    index: Annotated[int, Field(ge=0)] = 0


class _Config(BaseModel):
    cluster: dict[str, list[str]] = {}
    task: _Task | None = None
    sparse_cluster: object = Field(None, alias="sparseCluster")


def read_tf_config(text: str, timeout_seconds: float) -> Cluster | None:
    """None if it names no other process."""
    try:
        config = _Config.model_validate_json(text.strip() or "{}")
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
        raise _refusal(f"cannot be read: {fault}.", f"It looks like {_SHAPE}.") from error
    if config.sparse_cluster is not None:
        raise _refusal("lists only part of the cluster.", "Remove enableDynamicWorker.")
    named = {kind: addresses for kind, addresses in config.cluster.items() if addresses}
    task = config.task
    if "evaluator" in named or (task and task.type == "evaluator"):
        raise _refusal(
            "has an evaluator, which would have nothing to do.",
            "Remove it: the job validates after each epoch, and scores its export.",
        )
    if not named:
        return None
    tasks = _tasks(named)
    if task is None or task.index >= len(named.get(task.type, ())):
        raise _refusal("names no task of its cluster as this one.", f"It looks like {_SHAPE}.")
    if sum(map(len, tasks.values())) == 1:
        return None
    role = Role(type=_ROLES[task.type], index=task.index)
    return Cluster(tasks=tasks, roles=[role], timeout_seconds=timeout_seconds)


def strategy_for(spec: JobSpec, cluster: Cluster | None) -> StrategyName:
    strategy: StrategyName = "mirrored"
    if cluster:
        strategy = "parameter_server" if "ps" in cluster.tasks else "multi_worker"
    if spec.strategy in ("auto", strategy):
        return strategy
    raise Refusal(
        ErrorCode.INVALID_REQUEST,
        f"The spec asks for strategy {spec.strategy}, but "
        + (f"TF_CONFIG's cluster is for {strategy}." if cluster else "this is the only process."),
        param="strategy",
        hint="Leave strategy out, change TF_CONFIG, or submit the job to a server.",
    )


def _tasks(named: dict[str, list[str]]) -> dict[RoleName, list[str]]:
    tasks: dict[RoleName, list[str]] = {}
    seen = set()
    for kind, addresses in named.items():
        if kind not in _ROLES:
            raise _refusal(f"has tasks of type {kind!r}.", f"The types are {', '.join(_ROLES)}.")
        for address in addresses:
            if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) < 2**16:
                raise _refusal(f"has the address {address!r}.", "Write it as HOST:PORT.")
            if address in seen:
                raise _refusal(f"lists {address} twice.", "Give each task its own address.")
            seen.add(address)
        tasks.setdefault(_ROLES[kind], []).extend(addresses)
    if len(tasks.get("chief", ())) > 1:
        raise _refusal("has more than one chief or master.", "Make the others workers.")
    if "ps" in tasks and not {"chief", "worker"} <= tasks.keys():
        raise _refusal(
            "has parameter servers, which need a chief and at least one worker.",
            "Add them, or remove the parameter servers to train synchronously.",
        )
    return tasks


def _refusal(fault: str, hint: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_SETTING, f"TF_CONFIG {fault}", param="TF_CONFIG", hint=hint)
