"""A job, and everything that can be done with it."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx2
from pydantic import PrivateAttr

from hubtune.errors import Conflict, ErrorCode, JobFailed, NotFound, Unavailable
from hubtune.sdk.connection import LONG_OUTAGE_SECONDS, Connection, retrying
from hubtune.sdk.display import JobBar
from hubtune.sdk.downloads import SAVED_MODEL, download_file, download_saved_model
from hubtune.sdk.instances import Instance, batches
from hubtune.views import Artifact, Checkpoint, JobEvent, JobState, JobView, LogLine, MetricSeries

POLL_SECONDS = 0.5


class Job(JobView):
    """Its fields are as last read. `refresh`, `wait` and the actions update them in place."""

    _connection: Connection = PrivateAttr()

    @classmethod
    def attached(cls, connection: Connection, body: Any) -> Self:
        job = cls.model_validate(body)
        job._connection = connection
        return job

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}>"

    def refresh(self) -> Self:
        return self._update(self._connection.get(self._path()))

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Self:
        """Wait until the job succeeds, through pauses and restarts of the server.

        Raises `JobFailed` if it fails or is cancelled, and `TimeoutError` after `timeout` seconds.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with JobBar(shown=progress) as bar:
            while True:
                retrying(self.refresh, min(LONG_OUTAGE_SECONDS, deadline - time.monotonic()))
                bar.show(self)
                if self.state.ended:
                    break
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {self.id} is still {self.state} after {timeout} s.")
                time.sleep(POLL_SECONDS)
        if self.state == JobState.SUCCEEDED:
            return self
        if self.error:
            raise JobFailed.from_info(self.error)
        raise JobFailed(ErrorCode.CANCELLED, f"Job {self.id} was cancelled.")

    def cancel(self) -> Self:
        return self._update(self._connection.send("POST", self._path("/cancel")))

    def pause(self) -> Self:
        """Checkpoint and free the devices. A running job is `paused` once that is done."""
        return self._update(self._connection.send("POST", self._path("/pause")))

    def resume(self, gpus: int | None = None) -> Self:
        return self._update(
            self._connection.send("POST", self._path("/resume"), json={"gpus": gpus})
        )

    def delete(self) -> None:
        self._connection.send("DELETE", self._path())

    def metrics(self, max_points: int | None = None) -> list[MetricSeries]:
        bodies = self._connection.items(self._path("/metrics"), max_points=max_points)
        return [MetricSeries.model_validate(body) for body in bodies]

    def checkpoints(self) -> list[Checkpoint]:
        bodies = self._connection.items(self._path("/checkpoints"))
        return [Checkpoint.model_validate(body) for body in bodies]

    def artifacts(self) -> list[Artifact]:
        bodies = self._connection.items(self._path("/artifacts"))
        return [Artifact.model_validate(body) for body in bodies]

    def logs(self, *, follow: bool = False) -> Iterator[LogLine]:
        """The lines so far or, with `follow`, until the job ends."""
        after = 0
        while True:
            # The state is read first, so that no line falls between it and the last page.
            last_round = not follow or retrying(self.refresh, LONG_OUTAGE_SECONDS).state.ended
            for body in self._connection.items(self._path("/logs"), after=after, limit=1000):
                line = LogLine.model_validate(body)
                after = line.id
                yield line
            if last_round:
                return
            time.sleep(POLL_SECONDS)

    def events(self, *, after: int = 0, follow: bool = False) -> Iterator[JobEvent]:
        """The events so far or, with `follow`, until the job ends, with no gap or repeat."""
        while follow and not retrying(self.refresh, LONG_OUTAGE_SECONDS).state.ended:
            with (
                suppress(Unavailable),
                self._connection.stream(
                    "GET", self._path("/events/stream"), headers={"Last-Event-ID": str(after)}
                ) as response,
            ):
                for message in httpx2.EventSource(response, max_event_size=None):
                    if message.data:
                        event = JobEvent.model_validate_json(message.data)
                        after = event.id
                        yield event
            time.sleep(POLL_SECONDS)
        for body in self._connection.items(self._path("/events"), after=after, limit=1000):
            yield JobEvent.model_validate(body)

    def predict(self, instances: Iterable[Instance] | str | Path | bytes) -> list[dict[str, Any]]:
        """One prediction for each text or, for an image model, each file path or `bytes`."""
        self._require_model()
        if isinstance(instances, str | Path | bytes):
            instances = [instances]
        predictions: list[dict[str, Any]] = []
        for batch in batches(instances, images=self.takes_images):
            reply = self._connection.send(
                "POST", self._path("/predict"), json={"instances": batch}, timeout=600
            )
            predictions += reply["predictions"]
        return predictions

    def download(self, folder: str | os.PathLike[str], *, artifact: str | None = None) -> Path:
        """Leave a loadable SavedModel in `folder`, or else the one file named `artifact`."""
        self._require_model()
        artifacts = {each.name: each for each in self.artifacts()}
        name = artifact or SAVED_MODEL
        if name not in artifacts:
            raise NotFound(
                ErrorCode.NOT_FOUND,
                f"Job {self.id} has no artifact {name}.",
                hint=f"It has: {', '.join(artifacts) or 'none'}.",
            )
        download = download_file if artifact else download_saved_model
        return download(self._connection, self.id, artifacts[name], Path(folder).expanduser())

    @property
    def takes_images(self) -> bool:
        return self.resolved is not None and not self.resolved.task.startswith("text")

    def _require_model(self) -> None:
        if self.state != JobState.SUCCEEDED and self.refresh().state != JobState.SUCCEEDED:
            raise Conflict(
                ErrorCode.INVALID_STATE,
                f"Job {self.id} has no model: its state is {self.state}.",
                hint="Only a job that has succeeded has one.",
            )

    def _path(self, tail: str = "") -> str:
        return f"/jobs/{self.id}{tail}"

    def _update(self, body: Any) -> Self:
        for name, value in JobView.model_validate(body):
            setattr(self, name, value)
        return self
