"""What the search for a faster architecture goes by, and what it found."""

from pydantic import BaseModel


class Branch(BaseModel):
    """What a block adds to its input. It may be narrowed, or left out whole."""

    block: int
    """From 0. A transformer's block has two branches, and a ResNet's has one."""
    units: str
    """What it is made of: `heads`, `neurons` of a feed-forward layer, or inner `channels`."""
    total: int


class BranchLatency(Branch):
    widths: list[int]
    """The numbers of units that it may keep, from 0 up to `total`."""
    milliseconds: list[float]
    """What it takes at each."""


class LatencyTable(BaseModel):
    """For one batch of validation examples, on the CPU of the worker that validated the job."""

    batch_size: int
    fixed_milliseconds: float
    """What no cut saves, such as tokenizing or decoding."""
    branches: list[BranchLatency]

    @property
    def uncut_milliseconds(self) -> float:
        return self.fixed_milliseconds + sum(each.milliseconds[-1] for each in self.branches)


class KeptBranch(Branch):
    kept: int
    """At 0, the branch is gone."""


class Measures(BaseModel):
    """Of a reloaded SavedModel."""

    milliseconds: float
    """For one batch, from raw inputs to answers."""
    parameters: int
    metrics: dict[str, float]
    test_metrics: dict[str, float] | None = None


class Architecture(BaseModel):
    branches: list[KeptBranch]
    batch_size: int
    """At which the two were timed, side by side."""
    before: Measures
    """The tuned model, uncut."""
    after: Measures
    speedup: float
    """As measured."""
