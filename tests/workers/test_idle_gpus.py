from hubtune.events import MetricPoint
from hubtune.workers.attempt.idle_gpus import IdleGpus


def warnings_for(use_at):
    watch, said = IdleGpus(), {}
    for second in range(0, 200, 10):
        readings = {"utilization/a/gpu:0": 0.9, "utilization/b/gpu:1": use_at(second)}
        points = [
            MetricPoint(split="system", name=name, step=second, value=value)
            for name, value in (readings | {"memory_bytes/a/gpu:0": 0}).items()
        ]
        if message := watch.warning(points, second):
            said[second] = message
    return said


def test_a_gpu_that_is_idle_for_a_minute_is_named():
    said = warnings_for(lambda second: 0.02)

    assert min(said) == 60
    assert said[60].startswith("A GPU sits idle: b/gpu:1 is 2% busy. ")


def test_a_pause_is_no_idleness_and_an_early_rush_hides_none():
    assert warnings_for(lambda second: 0 if 50 <= second <= 80 else 0.9) == {}
    assert min(warnings_for(lambda second: 0.9 if second < 100 else 0)) == 150
