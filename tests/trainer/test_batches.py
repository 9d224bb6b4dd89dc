import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.reports import Phase
from hubtune.trainer.training.batches import divide_up, phase_batches, share_of

seeded = settings(derandomize=True, deadline=None)
small = st.integers(1, 6)


@seeded
@given(st.integers(1, 300), st.integers(1, 40), small, st.booleans(), st.data())
def test_an_epoch_sees_each_example_once_wherever_it_resumes(count, size, epochs, grouped, data):
    each = divide_up(count, size)
    phase = Phase(name="tune", first_step=8, last_step=7 + epochs * each, batch_size=size)
    lengths = np.arange(count) % 17 if grouped else None
    after = data.draw(st.integers(7, phase.last_step))

    def plan(after_step):
        return [
            (n, rows.tolist()) for n, rows in phase_batches(phase, count, lengths, 3, after_step)
        ]

    whole = plan(7)
    assert [step for step, _ in whole] == list(range(8, phase.last_step + 1))
    for start in range(0, len(whole), each):
        seen = [row for _, rows in whole[start : start + each] for row in rows]
        assert sorted(seen) == list(range(count))
    assert plan(after) == whole[after - 7 :]


@seeded
@given(st.integers(1, 70), small, small, small)
def test_the_hosts_real_rows_are_the_batch_in_order(size, hosts, devices, passes):
    batch = np.arange(size) * 7
    shares = [
        share_of(batch, 1, range(host * devices, (host + 1) * devices), hosts * devices, passes)
        for host in range(hosts)
    ]

    assert np.concatenate([share.rows[share.real] for share in shares]).tolist() == batch.tolist()
    [length] = {len(share.rows) for share in shares}
    assert length % (devices * passes) == 0
