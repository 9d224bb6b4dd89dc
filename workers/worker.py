"""A worker's life: register, take work from Celery, keep its leases, and hand work back."""

import logging
import shutil
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from celery.worker import state as celery_state
from filelock import FileLock, Timeout

from hubtune import broker
from hubtune.errors import ErrorCode, Refusal, Unavailable
from hubtune.settings import Settings
from hubtune.store import fleet, predictions
from hubtune.store.end_reasons import EndReason
from hubtune.store.files import orphans, snapshots
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.store.fleet import DeviceReading
from hubtune.store.sql.database import Database
from hubtune.store.sql.schema import require_current
from hubtune.store.sql.tables import new_id

from .attempt.leased import StopFlags
from .attempt.supervisor import supervise
from .context import WorkerContext
from .devices import Meter
from .fetch.eviction import Evictor
from .predictor import Predictor
from .process.stale_trainers import end_stale_trainers
from .process.trainer_process import waiting_trainer

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, name: str, devices: Sequence[DeviceReading], settings: Settings) -> None:
        self._name = name
        self._devices = devices
        self._meter = Meter(settings.share_gpus)
        self._settings = settings
        self._database = Database(settings)
        self._running: dict[str, StopFlags] = {}
        self._lock = threading.Lock()
        self.stopping = False

        folder = settings.home / "workers" / name
        folder.mkdir(parents=True, exist_ok=True)
        self._only_one = FileLock(folder / "lock")
        try:
            self._only_one.acquire(timeout=1)
        except Timeout:
            raise Refusal(
                ErrorCode.INVALID_SETTING,
                f"A worker named {name} is already running on this host.",
                hint="Stop it, or give this one its own --name.",
            ) from None
        if not (identity := folder / "identity").exists():
            identity.write_text(new_id())
        self._identity = identity.read_text()
        self._heartbeat_file = folder / "heartbeat"  # For a container's health check.
        trainers_lock = end_stale_trainers(folder / "trainers")
        scratch = folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)

        artifacts = ArtifactStore(settings.artifact_location)
        uuids = {device.name: device.uuid for device in devices if device.uuid}
        forks = waiting_trainer(settings, has_gpus=bool(uuids))
        turns = threading.Semaphore(len(devices))
        self._context = WorkerContext(
            name, settings, self._database, artifacts, scratch, uuids, trainers_lock, forks, turns
        )
        self._predictor = Predictor(self._context)

    def run(self) -> None:
        """Until `stopping` is set and every job has been handed back."""
        self._register()
        consumer = threading.Thread(target=self._consume, name="celery", daemon=True)
        consumer.start()
        self._predictor.start()
        threading.Thread(target=self._sweep, name="sweeper", daemon=True).start()
        deaf = False
        pause = self._settings.heartbeat_seconds
        give_up_at = float("inf")
        while not self.stopping or (self._running and time.monotonic() < give_up_at):
            if not consumer.is_alive() and not self.stopping:
                self.stopping = deaf = True
            if self.stopping:
                celery_state.should_stop = 0  # The exit status, which ends the consumer's loop.
                pause = min(pause, 0.2)
                # Time for the checkpoint, and as long again to upload it.
                limit = time.monotonic() + 2 * self._settings.stop_timeout_seconds
                give_up_at = min(give_up_at, limit)
                for flags in self._members().values():
                    flags.stop_reason = flags.stop_reason or EndReason.WORKER_STOPPED
            try:
                self._beat()
            except Unavailable as error:
                log.warning("No heartbeat: %s", error.message)
            time.sleep(pause)
        with suppress(Unavailable), self._database.write() as session:
            fleet.sign_off(session, self._name, self._identity)
        shutil.rmtree(self._context.scratch, ignore_errors=True)
        if deaf:
            raise Unavailable(
                ErrorCode.UNAVAILABLE,
                "The worker can no longer take messages from the broker.",
                hint="Check HUBTUNE_BROKER_URL.",
            )

    def _sweep(self) -> None:
        evictor = Evictor(self._settings.cache_dir, self._settings.max_cache_bytes)
        while not self.stopping:
            time.sleep(self._settings.sweep_seconds)
            try:
                evictor.run(self._needed_snapshots)
            except (Unavailable, OSError) as error:
                log.warning("The cache stays as it is for now: %s", error)
            try:
                orphans.sweep(self._database, self._context.artifacts)
            except Unavailable as error:
                log.warning("Old files stay in the artifact store for now: %s", error.message)

    def _needed_snapshots(self) -> set[str]:
        with self._database.read() as session:
            return snapshots.of_unfinished_jobs(session)

    def _register(self) -> None:
        address = self._settings.worker_address or socket.gethostname()
        while not self.stopping:
            try:
                require_current(self._database)
                with self._database.write() as session:
                    fleet.register(
                        session, self._settings, self._name, self._identity, address, self._devices
                    )
                return
            except Unavailable as error:
                log.warning("%s", error)
                time.sleep(self._settings.heartbeat_seconds)

    def _consume(self) -> None:
        app = broker.celery_app(self._settings)

        # Each task only starts or wakes a thread, so no kind of work waits for another's slot.
        def run_member(member_id: str) -> None:
            self._start(member_id)

        def predict() -> None:
            self._predictor.wake()

        app.task(run_member, name=broker.RUN_MEMBER)
        app.task(predict, name=broker.PREDICT)
        app.WorkController(
            hostname=f"hubtune@{self._name}",
            queues=[broker.host_queue(self._name)],
            pool_cls="threads",
            concurrency=4,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        ).start()

    def _members(self) -> dict[str, StopFlags]:
        with self._lock:
            return dict(self._running)

    def _beat(self) -> None:
        running = self._members()
        readings = [self._meter.read(device) for device in self._devices]
        with self._database.write() as session:
            reply = fleet.heartbeat(
                session,
                self._settings,
                self._name,
                self._identity,
                readings,
                running,
                stopping=self.stopping,
            )
            asked = predictions.any_for(session, self._name)
        with suppress(OSError):
            self._heartbeat_file.touch()
        for member_id, flags in running.items():
            if member_id not in reply.live:
                flags.ended = True
            flags.stop_reason = reply.live.get(member_id) or flags.stop_reason
        # These two keep work moving while the broker is away.
        for member_id in reply.unattended:
            self._start(member_id)
        if asked and not self.stopping:
            self._predictor.wake()

    def _start(self, member_id: str) -> None:
        with self._lock:
            if member_id in self._running:
                return
            stop_reason = EndReason.WORKER_STOPPED if self.stopping else None
            flags = self._running[member_id] = StopFlags(stop_reason=stop_reason)
        threading.Thread(target=self._supervise, args=[member_id, flags], daemon=True).start()

    def _supervise(self, member_id: str, flags: StopFlags) -> None:
        try:
            supervise(self._context, member_id, flags)
        finally:
            with self._lock:
                del self._running[member_id]
