"""Whether one model's lead over another is more than noise, by a paired test."""

from typing import Literal

from pydantic import BaseModel

from hubtune.reports import Open


class Lead(BaseModel):
    """Of one job over another, on the validation examples that both were scored on."""

    job_id: str
    over_job_id: str
    metric: str
    difference: float
    """In the metric's units. Above 0, `job_id` is the better."""
    interval: tuple[float, float] | None = None
    """Of the difference, at 95%."""
    p_value: float | None = None
    examples: int | None = None
    verdict: Open[Literal["clear", "noise", "unknown"]]
    """`unknown` where no test can be made, as between jobs with different examples."""
    summary: str
    """The verdict in one sentence, which names neither job."""


class Comparison(BaseModel):
    metric: str
    best_job_id: str
    leads: list[Lead]
    """The best job's, over each of the others."""
