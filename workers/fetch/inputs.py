"""A job's handles and URIs, as local files."""

from collections.abc import Callable

from hubtune.orders import DataLimits, Inputs
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.store.artifacts import ArtifactStore


def fetch_inputs(
    spec: JobSpec,
    settings: Settings,
    artifacts: ArtifactStore | None,
    report: Callable[[str], None],
    *,
    confined: bool = True,
) -> Inputs:
    raise NotImplementedError


def data_limits(settings: Settings, confined: bool = True) -> DataLimits:
    raise NotImplementedError
