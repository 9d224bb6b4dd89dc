"""What a job is doing, in words."""

from datetime import timedelta

from hubtune.views import JobState, JobView


def activity(job: JobView) -> str:
    """What a job is doing, in a few words. Nothing, once it has ended."""
    if job.waiting:
        place = f"Place {job.waiting.place:,}. " if job.waiting.place else ""
        return place + job.waiting.reason
    progress = job.progress
    if progress is None or job.state.ended or job.state == JobState.QUEUED:
        return ""
    words = [] if progress.phase == job.state else [progress.phase]
    if progress.detail:
        words.append(progress.detail)
    elif progress.total_steps:
        words.append(f"step {progress.step:,} of {progress.total_steps:,}")
    if job.best:
        words.append(f"best {job.best.name} {job.best.value:.4f}")
    if progress.eta_seconds and job.state == JobState.RUNNING:
        words.append(f"{timedelta(seconds=round(progress.eta_seconds))} left")
    return ", ".join(words)
