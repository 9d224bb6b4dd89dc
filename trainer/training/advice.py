"""Why a job is slower than it could be, as far as the trainer can tell, and the fix."""

from hubtune.reports import Resolved

FEWEST_ROWS_PER_GPU = 8
MOST_WAITING = 0.25
SECONDS_TO_JUDGE = 30


def on_batch_size(resolved: Resolved, replicas: int) -> str | None:
    batch = resolved.batch_size
    if replicas == 1 or not resolved.fine_tune or batch >= replicas * FEWEST_ROWS_PER_GPU:
        return None
    return (
        f"A batch of {batch} is too small to keep {replicas} devices busy. Raise `batch_size` to "
        f"{replicas * FEWEST_ROWS_PER_GPU} or more, or lower `gpus` to "
        f"{max(batch // FEWEST_ROWS_PER_GPU, 1)}."
    )


def on_input(waited: float, seconds: float) -> str | None:
    if seconds < SECONDS_TO_JUDGE or waited / seconds <= MOST_WAITING:
        return None
    return (
        f"The job is input-bound: its devices wait for examples {waited / seconds:.0%} of the "
        "time. Give the worker more CPU cores, put its HUBTUNE_HOME on a fast local disk with "
        "room for the decoded examples, or store the images smaller."
    )
