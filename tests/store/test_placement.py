import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hubtune.scheduling import wait_reasons
from hubtune.scheduling.capacity import SLOT, Host, HostDevices, Pool, RunningAttempt
from hubtune.scheduling.placement import Request, place

STRATEGIES = ["auto", "mirrored", "multi_worker", "parameter_server"]


def host(name, free=0, held=(), kind="gpu", state="online", ports=100, **offered):
    names = tuple(f"{kind}:{index}" for index in range(free))
    inventories = {kind: HostDevices(names, held=tuple(held), **offered)}
    return Host(name, inventories, state, name, tuple(range(ports)))


def running(name, devices=1, priority=0, unsaved=0):
    return [RunningAttempt(priority, unsaved, name)] * devices


def bookings(decisions, job="job"):
    return [(booking.host, len(booking.devices)) for booking in decisions.placed[job].bookings]


def victims(decisions):
    return {job: {each.attempt_id for each in some} for job, some in decisions.victims.items()}


@pytest.mark.parametrize(
    ("gpus", "strategy", "free", "expected"),
    [
        (2, "auto", [8, 2, 3], [("b", 2)]),
        (8, "auto", [4, 6, 4], [("a", 4), ("c", 4)]),
        (5, "auto", [1, 4, 2], [("b", 1)] * 4 + [("a", 1)]),
        (2, "multi_worker", [2, 2], [("a", 1), ("b", 1)]),
        (4, "multi_worker", [8, 1], [("a", 1)] * 3 + [("b", 1)]),
        (4, "multi_worker", [4], [("a", 2), ("a", 2)]),
        (2, "parameter_server", [8, 2], [("b", 1), ("b", 1)]),
    ],
)
def test_jobs_are_packed(gpus, strategy, free, expected):
    hosts = [host(name, size) for name, size in zip("abc", free, strict=False)]
    assert bookings(place([Request("job", gpus, strategy)], hosts)) == expected


@pytest.mark.parametrize(("strategy", "gpus"), [("auto", 4), ("multi_worker", 2)])
def test_a_job_waits_for_its_proper_shape(strategy, gpus):
    other = host("b", 2) if strategy == "auto" else host("b", held=running("y"))
    decisions = place([Request("job", gpus, strategy)], [host("a", 3, running("x")), other])
    assert decisions.waiting == {"job": f"Waiting for {gpus} free devices."}


def test_gpus_come_first_and_are_never_mixed_with_cpu_devices():
    hosts = [host("c", 2, kind="cpu"), host("g", 2)]
    decisions = place([Request("three", 3), Request("job", 1), Request("two", 2)], hosts)
    assert "could ever run it" in decisions.waiting["three"]
    assert (bookings(decisions), bookings(decisions, "two")) == ([("g", 1)], [("c", 2)])


def test_a_waiting_job_keeps_the_host_that_is_nearest_to_free_and_others_fill_the_rest():
    hosts = [host("a", 1, running("x", 3)), host("b", 3, running("y"))]
    decisions = place([Request("large", 4), Request("job", 1), Request("late", 1)], hosts)
    assert bookings(decisions) == [("a", 1)]
    assert "kept for a job ahead" in decisions.waiting["late"]


def test_a_job_in_a_back_off_keeps_its_devices():
    queue = [Request("retry", 2, ready=False), Request("job", 1), Request("late", 1)]
    decisions = place(queue, [host("a", 3)])
    assert (set(decisions.placed), set(decisions.waiting)) == ({"job"}, {"late"})


@pytest.mark.parametrize(
    ("other", "strategy", "said"),
    [
        (host("b", 1), "auto", "could ever run it: it asks for gpus: 4, and the workers have 3 "),
        (host("b", 3), "mirrored", "on one host, where the most is 3"),
        (host("b", 4, state="draining"), "mirrored", "not available: b is draining."),
        (host("b", 2, state="offline"), "auto", "not available: b is offline."),
        (host("b", 1, out_of_use=("foreign",)), "auto", "b has 1 device in use by another program"),
        (host("b", out_of_use=("set_aside",) * 4), "mirrored", "b has 4 devices set aside"),
        (host("b", 2, ports=0), "auto", "HUBTUNE_WORKER_LAST_PORT"),
    ],
)
def test_a_job_that_waiting_cannot_help_reserves_nothing_and_says_why(other, strategy, said):
    decisions = place([Request("large", 4, strategy), Request("job", 2)], [host("a", 2), other])
    assert said in decisions.waiting["large"]
    assert "job" in decisions.placed


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [(1, {"fresh"}), (2, {"fresh", "stale"}), (3, {"wide"}), (4, {"fresh", "wide"}), (7, None)],
)
def test_the_fewest_and_cheapest_give_way(gpus, expected):
    held = [
        *running("stale", unsaved=90),
        *running("fresh", unsaved=5),
        *running("wide", 3, priority=1),
        *running("equal", 2, priority=5),
    ]
    decisions = place([Request("job", gpus, priority=5)], [host("a", held=held)])
    assert victims(decisions).get("job") == expected


def test_devices_being_freed_go_to_the_job_that_asked_and_nobody_else_is_stopped():
    queue = [Request("job", 3, priority=5), Request("victim", 1)]
    decisions = place(queue, [host("a", 1, running("x"), freeing=2)])
    assert (decisions.placed, decisions.victims) == ({}, {})
    assert decisions.waiting["job"] == wait_reasons.BEING_FREED


def test_jobs_of_one_shape_preempt_together_and_another_shape_waits_its_turn():
    hosts = [host("a", held=running("x", 2) + running("y", 2)), host("b", held=running("z", 4))]
    queue = [Request(name, gpus, priority=1) for name, gpus in (("p", 2), ("q", 2), ("r", 4))]
    decisions = place(queue, hosts)
    assert victims(decisions) == {"p": {"x"}, "q": {"y"}}
    assert decisions.waiting["r"] == wait_reasons.PREEMPTS_NEXT


def test_a_job_with_no_gpus_preempts_for_a_slot():
    hosts = [host("a", held=running("x"), kind=SLOT), host("b", held=running("y"))]
    assert victims(place([Request("job", 0, priority=1)], hosts)) == {"job": {"x"}}


def test_a_pass_stops_at_its_limit():
    decisions = place([Request(name, 1) for name in "pqr"], [host("a", 8)], limit=2)
    assert (list(decisions.placed), decisions.waiting) == (["p", "q"], {})


@dataclass
class Run:
    request: Request
    bookings: list
    ends_at: int
    stopping: bool = False


class Simulation:
    """A fleet over time. Each tick is one pass, after which every decision is checked."""

    def __init__(self, sizes, chance):
        self.sizes, self.chance = sizes, chance
        self.queue, self.runs, self.ages = [], {}, {}
        self.time, self.preemptions = 0, Counter()

    def submit(self, request):
        self.ages.setdefault(request.job_id, len(self.ages))
        self.queue.append(request)

    def hosts(self):
        taken = {booking: run for run in self.runs.values() for booking in run.bookings}
        for name, (kind, size) in self.sizes.items():
            devices = {f"{kind}:{n}": taken.get((name, f"{kind}:{n}")) for n in range(size)}
            runs = [run for run in devices.values() if run]
            offered = HostDevices(
                free=tuple(device for device, run in devices.items() if not run),
                freeing=sum(run.stopping for run in runs),
                held=tuple(
                    RunningAttempt(run.request.priority, run.ends_at, run.request.job_id)
                    for run in runs
                    if not run.stopping
                ),
            )
            yield Host(name, {kind: offered}, free_ports=tuple(range(100)))

    def tick(self):
        self.time += 1
        for job in [job for job, run in self.runs.items() if run.ends_at <= self.time]:
            if (run := self.runs.pop(job)).stopping:
                self.submit(run.request)
        self.queue.sort(key=lambda request: (-request.priority, self.ages[request.job_id]))
        requests = {request.job_id: request for request in self.queue}
        hosts = list(self.hosts())
        self.last_pass = self.queue[0], hosts
        decisions = place(self.queue, hosts)
        assert sorted([*decisions.placed, *decisions.waiting]) == sorted(requests)

        for job, placement in decisions.placed.items():
            booked = [
                (booking.host, device)
                for booking in placement.bookings
                for device in booking.devices
            ]
            assert len(booked) == requests[job].gpus
            assert len({(len(s.devices), self.sizes[s.host][0]) for s in placement.bookings}) == 1
            self.runs[job] = Run(requests[job], booked, self.time + self.chance.randint(2, 9))
            self.queue.remove(requests[job])
        devices = [booking for run in self.runs.values() for booking in run.bookings]
        ports = [
            (s.host, n) for p in decisions.placed.values() for s in p.bookings for n in s.ports
        ]
        assert len({*devices, *ports}) == len(devices) + len(ports)

        for job, occupants in decisions.victims.items():
            self.preemptions[job] += 1
            for occupant in occupants:
                run = self.runs[occupant.attempt_id]
                assert run.request.priority < requests[job].priority
                assert not run.stopping
                run.stopping, run.ends_at = True, self.time + self.chance.randint(1, 4)
        return decisions


fleets = st.lists(
    st.tuples(st.sampled_from(["gpu", "gpu", "cpu"]), st.integers(1, 8)), min_size=1, max_size=4
).map(lambda hosts: dict(zip("abcd", hosts, strict=False)))
asks = st.tuples(st.integers(1, 12), st.sampled_from(STRATEGIES), st.integers(0, 2))
seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def gpu_hosts(*sizes):
    return {name: ("gpu", size) for name, size in zip("abcd", sizes, strict=False)}


def feasible(simulation, wanted):
    """Those that an empty fleet starts at once."""
    empty = list(Simulation(simulation.sizes, None).hosts())
    requests = [Request(f"large {n}", *ask) for n, ask in enumerate(wanted)]
    return [request for request in requests if place([request], empty).placed]


def starved(sizes, wanted, seed):
    """The large jobs that an endless stream of small ones keeps from ever finishing."""
    chance, numbers = random.Random(seed), count()
    simulation = Simulation(sizes, chance)
    large = feasible(simulation, wanted)
    lowest = min((request.priority for request in large), default=0)
    # Each job takes at most 9 ticks, and waits at most that for each device on a nearer host.
    for time in range(10 + 100 * len(large)):
        while len(simulation.queue) < 12 + len(large):
            gpus, priority = (
                chance.choice([1, 1, min(2, sizes["a"][1])]),
                chance.randint(-1, lowest),
            )
            simulation.submit(Request(f"small {next(numbers)}", gpus, priority=priority))
        for request in large if time == 5 else ():
            simulation.submit(request)
        simulation.tick()
        left = [r for r in large if r in simulation.queue or r.job_id in simulation.runs]
        if time > 5 and not left:
            break
    return left


@seeded
@given(fleets, st.lists(asks, min_size=1, max_size=4), st.integers())
def test_nothing_is_booked_twice_and_no_stream_of_small_jobs_starves_a_large_one(
    sizes, wanted, seed
):
    assert starved(sizes, wanted, seed) == []


def test_the_stream_does_starve_a_job_that_reserves_nothing(monkeypatch):
    monkeypatch.setattr(Pool, "reserve", lambda *_: False)
    assert starved({"a": ("gpu", 8)}, [(8, "auto", 0)], seed=0)


@seeded
@given(fleets, st.lists(asks, min_size=1, max_size=5), st.integers())
@example(gpu_hosts(1, 2, 3), [(1, "auto", 0), (1, "auto", 1), (2, "auto", 1)], 1)
@example(gpu_hosts(2, 3, 4), [(2, "multi_worker", 1), (1, "auto", 0), (2, "multi_worker", 1)], 60)
def test_an_urgent_job_preempts_at_most_once_and_only_as_many_as_it_needs(sizes, wanted, seed):
    """Unless a job ahead of it waits for others to end: that one may take what was freed."""
    chance = random.Random(seed)
    simulation = Simulation({name: ("gpu", size) for name, (_, size) in sizes.items()}, chance)
    for number in range(40):
        priority = chance.randint(-3, -1)
        simulation.submit(Request(f"low {number}", chance.choice([1, 1, 2, 3]), priority=priority))
    simulation.tick()
    urgent = feasible(simulation, wanted)
    for request in urgent:
        simulation.submit(request)
    excused = set()
    while any(request in simulation.queue for request in urgent):
        assert simulation.time < 200
        for run in simulation.runs.values():  # Only pre-emption ends these.
            run.ends_at += run.request.priority < 0 and not run.stopping
        decisions = simulation.tick()
        behind = False
        for job, reason in decisions.waiting.items():
            if behind:
                excused.add(job)
            behind |= reason.startswith("Waiting for")
        first, before = simulation.last_pass
        chosen = decisions.victims.get(first.job_id, [])
        for spared in chosen:
            assert not place([first], without(before, set(chosen) - {spared})).placed
        assert not chosen or place([first], without(before, set(chosen))).placed
    assert {r.job_id for r in urgent if simulation.preemptions[r.job_id] > 1} <= excused


def without(hosts, gone):
    """The hosts once these attempts have stopped, and those already stopping."""

    def freed(offered):
        left = tuple(occupant for occupant in offered.held if occupant not in gone)
        return HostDevices(tuple(map(str, range(offered.usable - len(left)))), held=left)

    return [replace(each, inventories={"gpu": freed(each.inventories["gpu"])}) for each in hosts]
