"""Notice a GPU that does next to nothing while its job tunes."""

from collections import defaultdict, deque
from collections.abc import Iterable
from statistics import fmean

from hubtune.events import MetricPoint

SECONDS_TO_JUDGE = 60
LEAST_USE = 0.2


class IdleGpus:
    def __init__(self) -> None:
        self._readings: defaultdict[str, deque[tuple[float, float]]] = defaultdict(deque)

    def warning(self, points: Iterable[MetricPoint], moment: float) -> str | None:
        idle = []
        for point in points:
            what, _, gpu = point.name.partition("/")
            if (
                what == "utilization"
                and (use := self._mean_use(gpu, point.value, moment)) < LEAST_USE
            ):
                idle.append(f"{gpu} is {use:.0%} busy")
        if not idle:
            return None
        return (
            f"A GPU sits idle: {', '.join(idle)}. If `input_wait_share` is high, give the worker "
            "more CPU cores. Otherwise raise `batch_size`, or lower `accumulation_steps` or `gpus`."
        )

    def _mean_use(self, gpu: str, use: float, moment: float) -> float:
        """Over the last minute. Until one has passed, it counts as busy."""
        readings = self._readings[gpu]
        readings.append((moment, use))
        while len(readings) > 1 and readings[1][0] <= moment - SECONDS_TO_JUDGE:
            readings.popleft()
        watched = moment - readings[0][0] >= SECONDS_TO_JUDGE
        return fmean(use for _, use in readings) if watched else 1
