from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.store.placement import Host, Request, place


def host(name, capacity, busy=0, kind="gpu"):
    free = tuple(f"{kind}:{index}" for index in range(busy, capacity))
    return Host(name, kind, capacity, free, name, tuple(range(100)), 1)


def test_the_tightest_host_is_chosen():
    [seat] = place([Request("a", 2)], [host("big", 8), host("small", 2)]).placed["a"].seats
    assert seat.host == "small"


def test_a_waiting_job_keeps_later_ones_off_its_host_only():
    queue = [Request("large", 4), Request("one", 1), Request("two", 1)]
    decisions = place(queue, [host("big", 4, busy=1), host("small", 1)])
    assert set(decisions.placed) == {"one"}
    assert decisions.placed["one"].seats[0].host == "small"


def test_a_job_that_can_never_run_reserves_nothing_and_says_why():
    decisions = place([Request("huge", 3), Request("b", 2)], [host("a", 2), host("c", 2, 0, "cpu")])
    assert decisions.placed["b"].seats[0].host == "a"
    assert "gpus: 3" in decisions.waiting["huge"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 4), st.sampled_from(["gpu", "cpu"]))),
    st.lists(
        st.tuples(
            st.integers(0, 10),
            st.sampled_from(["auto", "mirrored", "multi_worker", "parameter_server"]),
        )
    ),
)
def test_jobs_get_all_that_they_ask_for_and_nothing_is_booked_twice(shapes, asks):
    hosts = {str(n): host(str(n), *shape) for n, shape in enumerate(shapes)}
    queue = {str(n): Request(str(n), *ask) for n, ask in enumerate(asks)}
    decisions = place(list(queue.values()), hosts.values())

    assert sorted([*decisions.placed, *decisions.waiting]) == sorted(queue)
    booked = []
    for job, placement in decisions.placed.items():
        assert sum(len(seat.devices) for seat in placement.seats) == queue[job].gpus
        assert len({(len(seat.devices), hosts[seat.host].kind) for seat in placement.seats}) == 1
        for seat in placement.seats:
            assert set(seat.devices) <= set(hosts[seat.host].free)
            booked += [(seat.host, thing) for thing in (*seat.devices, *seat.ports)]
    assert len(booked) == len(set(booked))
