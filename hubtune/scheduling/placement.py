"""Which waiting job gets which devices, and who gives way. Pure: no database and no clock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from hubtune.scheduling import wait_reasons
from hubtune.scheduling.capacity import SLOT, Demand, Host, Pool, RunningAttempt
from hubtune.spec import StrategyName
from hubtune.store.lifecycle.booking import Booking


class Request(NamedTuple):
    job_id: str
    gpus: int
    strategy: str = "auto"
    priority: int = 0
    ready: bool = True
    """False during a short back-off: it keeps its turn and its devices, and does not start."""
    key_id: str | None = None


@dataclass(frozen=True)
class Placement:
    strategy: StrategyName
    bookings: tuple[Booking, ...]


@dataclass
class Decisions:
    """By job id."""

    placed: dict[str, Placement] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    victims: dict[str, list[RunningAttempt]] = field(default_factory=dict)
    """The attempts to pre-empt for a waiting job."""


class _Option(NamedTuple):
    """One kind of device that a job could run on, if it waited."""

    kind: str
    need: Demand
    strategy: StrategyName


def place(
    queue: Iterable[Request],
    hosts: Sequence[Host],
    limit: int | None = None,
    allowances: Mapping[str, int] | None = None,
) -> Decisions:
    """Serve `queue`, highest priority first, until `limit` jobs are placed or have victims.

    `allowances` has the devices that each capped key may still take.
    """
    serving = _Pass(hosts, allowances or {})
    decisions = serving.decisions
    for request in queue:
        if len(decisions.placed) + len(decisions.victims) == limit:
            break
        serving.serve(request)
    return decisions


class _Pass:
    def __init__(self, hosts: Sequence[Host], allowances: Mapping[str, int]) -> None:
        self.decisions = Decisions()
        self._allowances = dict(allowances)
        self._options = cache(self._list_options)
        self._hosts = hosts
        online = [host for host in hosts if host.state == "online"]
        self._pools = {
            kind: Pool(
                {host.name: host.inventories[kind] for host in online if kind in host.inventories}
            )
            for kind in ("gpu", "cpu", SLOT)
        }
        self._addresses = {host.name: host.address for host in online}
        self._ports = {host.name: host.free_ports for host in online}
        self._served: dict[tuple[int, str], str] = {}
        """The reason for each sort of request for which nothing is left to take or to keep."""
        self._awaiting: defaultdict[str, set[Demand]] = defaultdict(set)
        """By kind, the needs of the jobs so far whose devices are being freed, or are next."""
        self._kept_idle: set[str] = set()

    def serve(self, request: Request) -> None:
        alike = (request.gpus, request.strategy)
        outcome = self._over_cap(request) or self._served.get(alike) or self._decide(request)
        if isinstance(outcome, Placement):
            self.decisions.placed[request.job_id] = outcome
        elif request.ready:
            self.decisions.waiting[request.job_id] = outcome

    def _over_cap(self, request: Request) -> str | None:
        """A job spends its key's allowance even if it waits, or later ones could starve it."""
        key_id, gpus = request.key_id, request.gpus
        if key_id not in self._allowances or not gpus or not self._options(gpus, request.strategy):
            return None
        self._allowances[key_id] -= gpus
        return wait_reasons.AT_CAP if self._allowances[key_id] < 0 else None

    def _decide(self, request: Request) -> Placement | str:
        alike = (request.gpus, request.strategy)
        options = self._options(*alike)
        if not options:
            self._served[alike] = wait_reasons.beyond_the_fleet(self._hosts, *alike)
            return self._served[alike]

        for option in options:
            pool = self._pools[option.kind]
            pool.spare_from(request.priority)
            if not option.need.met_by(pool.free.values()):
                continue
            if not request.ready:
                pool.reserve(option.need)
                return ""
            members = _members(option, pool.free)
            if not self._has_ports(option, members):
                self._served[alike] = wait_reasons.NO_PORTS
                return wait_reasons.NO_PORTS
            return self._book(option, members)

        for option in options if request.ready else ():
            if reason := self._make_room(request, option):
                return reason

        kind, need, _ = options[0]
        reason = wait_reasons.for_devices(request.gpus, behind=kind in self._kept_idle)
        if not self._reserve(kind, need) and request.ready:
            self._served[alike] = reason
        return reason

    def _list_options(self, gpus: int, asked: str) -> list[_Option]:
        count = gpus or 1
        options = []
        for kind in ("gpu", "cpu") if gpus else (SLOT,):
            sizes = self._pools[kind].sizes.values()
            # `auto` waits for one host if one is large enough, rather than train over the network.
            if (
                kind == SLOT
                or asked == "mirrored"
                or (asked == "multi_worker" and count == 1)
                or (asked == "auto" and max(sizes, default=0) >= count)
            ):
                option = _Option(kind, Demand(count, True, count), "mirrored")
            elif asked == "parameter_server":
                option = _Option(kind, Demand(count, False, count), "parameter_server")
            else:
                most = count - 1 if len(sizes) > 1 else count
                option = _Option(kind, Demand(count, False, most), "multi_worker")
            if option.need.met_by(sizes):
                options.append(option)
        return options

    def _make_room(self, request: Request, option: _Option) -> str | None:
        kind, need, _ = option
        pool = self._pools[kind]
        victims = pool.victims(need)
        if victims is None:
            return None
        # Nothing records whom a device is being freed for. So only jobs of one shape pre-empt at
        # a time: whichever devices come first then suit the first job, and spoil no other's plan.
        # That fails for jobs that must spread: the first may leave the next a single host.
        peers = {need} if need.most_on_a_host == need.count else set()
        if victims and self._awaiting[kind] - peers:
            self._awaiting[kind].add(need)  # It would take what a later job freed.
            self._reserve(kind, need)
            return wait_reasons.PREEMPTS_NEXT
        if victims:
            if not self._has_ports(option, _members(option, pool.after(victims))):
                return wait_reasons.NO_PORTS
            pool.evict(victims)
            self.decisions.victims[request.job_id] = victims
            self._served.clear()  # A victim may free more than is needed.
        self._awaiting[kind].add(need)
        self._reserve(kind, need)
        return wait_reasons.BEING_FREED

    def _reserve(self, kind: str, need: Demand) -> bool:
        pool = self._pools[kind]
        idle = sum(pool.free.values())
        kept = pool.reserve(need)
        if sum(pool.free.values()) < idle:
            self._kept_idle.add(kind)
        return kept

    def _has_ports(self, option: _Option, members: Sequence[str]) -> bool:
        needed: Counter[str] = Counter()
        for rank, host in enumerate(members):
            needed[host] += _ports_needed(option.strategy, rank)
        return all(len(self._ports[host]) >= count for host, count in needed.items())

    def _book(self, option: _Option, members: Sequence[str]) -> Placement:
        bookings = []
        for rank, host in enumerate(members):
            devices = self._pools[option.kind].take(host, option.need.count // len(members))
            count = _ports_needed(option.strategy, rank)
            ports, self._ports[host] = self._ports[host][:count], self._ports[host][count:]
            bookings.append(
                Booking(host, self._addresses[host], () if option.kind == SLOT else devices, ports)
            )
        return Placement(option.strategy, tuple(bookings))


def _members(option: _Option, counts: Mapping[str, int]) -> list[str]:
    """The host of each member. `counts` must meet the need."""
    need = option.need
    if option.kind == SLOT:  # These jobs share a host's cores, so they spread out.
        return [max(counts, key=counts.__getitem__)]
    if need.one_host:  # The tightest fit keeps whole hosts free for large jobs.
        return [min((count, host) for host, count in counts.items() if count >= need.count)[1]]

    # Members have equally many devices: as many as divide the job and fit the hosts.
    room = {host: min(count, need.most_on_a_host) for host, count in counts.items() if count}
    largest = 1 if option.strategy == "parameter_server" else need.count // 2
    each = next(
        each
        for each in range(largest, 0, -1)
        if need.count % each == 0 and sum(n - n % each for n in room.values()) >= need.count
    )
    members: list[str] = []
    while missing := need.count // each - len(members):
        # As few hosts as can be, and of those the tightest.
        host = min(room, key=lambda host: (-min(room[host] // each, missing), counts[host], host))
        members += [host] * min(room.pop(host) // each, missing)
    return members


def _ports_needed(strategy: StrategyName, rank: int) -> int:
    if strategy == "parameter_server":  # A worker and a server; the first is also the chief.
        return 3 if rank == 0 else 2
    return 1 if strategy == "multi_worker" else 0
