from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.scheduling import wait_reasons
from hubtune.scheduling.capacity import Host, HostDevices, RunningAttempt
from hubtune.scheduling.placement import Request, place
from hubtune.store import keys
from hubtune.store.end_reasons import EndReason
from hubtune.store.sql.tables import Attempt
from hubtune.views import Role
from tests.support.store_calls import StoreCalls


def test_a_key_at_its_cap_waits_in_its_own_order_and_holds_up_nobody(store, store_settings):
    call = StoreCalls(store, store_settings)
    call.register("a", 8)
    key = call(keys.create, "ana", Role.MEMBER, 3, 0).id
    first, large, small, on_cpu = [call.queue(key, gpus=gpus) for gpus in (2, 3, 1, 0)]
    others = call.queue(gpus=4)
    for _ in range(2):
        call.schedule()
        assert call.states(first, on_cpu, others) == ["running"] * 3
        assert {call.view(job).waiting.reason for job in (large, small)} == {wait_reasons.AT_CAP}
    call.end(first)
    call.schedule()
    assert call.states(large, small) == ["running", "queued"]


def test_a_host_that_died_takes_none_of_a_keys_cap(store, store_settings):
    call = StoreCalls(store, store_settings)
    for name in "ab":
        call.register(name, 4)
    job = call.queue(call(keys.create, "ana", Role.MEMBER, 4, 0).id, gpus=4)
    call.schedule()
    call.end(job, EndReason.WORKER_STOPPED, release=False)
    call.schedule()
    assert [attempt.token for attempt in call.rows(Attempt) if not attempt.ended_at] == [2]


def test_a_job_that_no_hardware_fits_spends_no_allowance():
    queue = [Request("huge", 4, key_id="k"), Request("small", 1, key_id="k")]
    hosts = [Host("a", {"gpu": HostDevices(free=("gpu:0",))})]
    assert list(place(queue, hosts, allowances={"k": 4}).placed) == ["small"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from("abc")), max_size=12),
    st.dictionaries(st.sampled_from("ab"), st.integers(-1, 6)),
)
def test_no_key_takes_or_pre_empts_more_than_its_allowance(asked, allowances):
    queue = [Request(str(n), gpus, priority=1, key_id=key) for n, (gpus, key) in enumerate(asked)]
    held = tuple(RunningAttempt(0, 0, f"attempt-{n}") for n in range(4))
    hosts = [Host("a", {"gpu": HostDevices(tuple(f"gpu:{n}" for n in range(6)), held=held)})]
    decisions = place(queue, hosts, allowances=allowances)
    taken = Counter()
    for request in queue:
        if request.job_id in {*decisions.placed, *decisions.victims}:
            taken[request.key_id] += request.gpus
    assert all(taken[key] <= max(left, 0) for key, left in allowances.items())
