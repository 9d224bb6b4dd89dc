"""Which waiting job gets which devices. Pure: no database and no clock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from hubtune.spec import StrategyName


@dataclass(frozen=True)
class Host:
    """A worker that is taking work. Its devices are all of one kind."""

    name: str
    kind: str = "gpu"
    capacity: int = 0
    """Its devices that are free or held by our jobs: those that waiting can bring."""
    free: tuple[str, ...] = ()
    address: str = ""
    free_ports: tuple[int, ...] = ()
    free_cpu_slots: int = 0


@dataclass(frozen=True)
class Request:
    job_id: str
    gpus: int
    strategy: str = "auto"


@dataclass(frozen=True)
class Seat:
    """Where one member runs."""

    host: str
    address: str = ""
    devices: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()


@dataclass(frozen=True)
class Placement:
    strategy: StrategyName
    seats: tuple[Seat, ...]


@dataclass
class Decisions:
    """By job id: each request is placed, or has its reason to wait."""

    placed: dict[str, Placement] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Shape:
    strategy: StrategyName
    devices_each: int
    hosts: tuple[str, ...]
    """One entry for each member."""


def place(queue: Sequence[Request], hosts: Iterable[Host]) -> Decisions:
    """Serve `queue` in order. A job that must wait keeps later ones off the devices it needs."""
    fleet = {host.name: host for host in hosts}
    capacity = {name: host.capacity for name, host in fleet.items()}
    decisions = Decisions()
    # Free devices only dwindle in a pass, so a request like one that waits must wait too.
    refused: dict[tuple[int, str], str] = {}
    for request in queue:
        alike = (request.gpus, request.strategy)
        outcome = refused.get(alike) or (
            _place_on_devices(request, fleet, capacity) if request.gpus else _place_on_cpu(fleet)
        )
        if isinstance(outcome, Placement):
            decisions.placed[request.job_id] = outcome
        else:
            decisions.waiting[request.job_id] = refused[alike] = outcome
    return decisions


def _place_on_cpu(fleet: dict[str, Host]) -> Placement | str:
    if not fleet:
        return "No worker is online."
    host = max(fleet.values(), key=lambda host: host.free_cpu_slots)
    if host.free_cpu_slots <= 0:
        return "Every worker's slots for CPU jobs are in use."
    fleet[host.name] = replace(host, free_cpu_slots=host.free_cpu_slots - 1)
    return Placement("mirrored", (Seat(host.name, host.address),))


def _place_on_devices(
    request: Request, fleet: dict[str, Host], capacity: dict[str, int]
) -> Placement | str:
    if not fleet:
        return "No worker is online."
    wanted: _Shape | None = None
    for kind in ("gpu", "cpu"):
        hosts = [host for host in fleet.values() if host.kind == kind]
        ideal = _fit(request, {host.name: capacity[host.name] for host in hosts})
        if ideal is None:
            continue
        wanted = wanted or ideal
        # It waits for one host if one is large enough, rather than train over the network.
        shape = _fit(
            replace(request, strategy=ideal.strategy), {h.name: len(h.free) for h in hosts}
        )
        if shape and (placement := _take(shape, fleet)):
            return placement
    if wanted is None:
        return _beyond_the_fleet(request, fleet)

    # `wanted` depends on capacity alone, so each pass holds the same hosts until they drain.
    for name in wanted.hosts:
        fleet[name] = replace(fleet[name], free=fleet[name].free[wanted.devices_each :])
    return f"Waiting for {request.gpus} free device{'s' if request.gpus > 1 else ''}."


def _fit(request: Request, counts: dict[str, int]) -> _Shape | None:
    if request.strategy in ("auto", "mirrored") or (
        request.gpus == 1 and request.strategy == "multi_worker"
    ):
        # The tightest fit keeps whole hosts free for large jobs.
        fitting = [(count, name) for name, count in counts.items() if count >= request.gpus]
        if fitting:
            return _Shape("mirrored", request.gpus, (min(fitting)[1],))
        if request.strategy == "mirrored":
            return None

    strategy: StrategyName = "multi_worker"
    largest = request.gpus // 2
    if request.strategy == "parameter_server":
        strategy, largest = "parameter_server", 1
    roomiest = sorted(counts, key=lambda name: (-counts[name], name))
    for each in range(largest, 0, -1):
        members, left_over = divmod(request.gpus, each)
        if left_over:
            continue
        seats = (name for name in roomiest for _ in range(counts[name] // each))
        if len(hosts := tuple(islice(seats, members))) == members:
            return _Shape(strategy, each, hosts)
    return None


def _take(shape: _Shape, fleet: dict[str, Host]) -> Placement | None:
    """Take all that the shape needs out of `fleet`, or nothing."""
    left = {name: fleet[name] for name in shape.hosts}
    seats = []
    for rank, name in enumerate(shape.hosts):
        host, devices, ports = left[name], shape.devices_each, _ports_needed(shape.strategy, rank)
        if len(host.free_ports) < ports:
            return None
        seats.append(Seat(name, host.address, host.free[:devices], host.free_ports[:ports]))
        left[name] = replace(host, free=host.free[devices:], free_ports=host.free_ports[ports:])
    fleet.update(left)
    return Placement(shape.strategy, tuple(seats))


def _ports_needed(strategy: StrategyName, rank: int) -> int:
    if strategy == "parameter_server":  # A worker and a server; the first is also the chief.
        return 3 if rank == 0 else 2
    return 1 if strategy == "multi_worker" else 0


def _beyond_the_fleet(request: Request, fleet: dict[str, Host]) -> str:
    if request.strategy == "mirrored":
        most = max(host.capacity for host in fleet.values())
        offer = f"the largest host online has {most} to use"
    else:
        most = max(
            sum(host.capacity for host in fleet.values() if host.kind == kind)
            for kind in ("gpu", "cpu")
        )
        offer = f"the workers online have {most} to use"
    return f"It asks for gpus: {request.gpus}, and {offer}. Add a worker, or lower gpus."
