"""Settings, read from `HUBTUNE_*` variables."""

import sys
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]

GIB = 2**30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HUBTUNE_", env_ignore_empty=True, frozen=True)

    home: Folder = Field(default_factory=lambda: user_data_path("hubtune"))
    url: str = "http://127.0.0.1:8000"
    token: SecretStr | None = None

    # Unset, each of these three lives under `home`.
    database_url: str | None = None
    broker_url: str | None = None
    artifact_url: str | None = None

    data_roots: CommaList = []
    allow_hosts: CommaList = []

    # Limits
    max_request_bytes: int = 64 * 2**20
    max_upload_bytes: int = 200 * GIB
    max_download_bytes: int = 500 * GIB
    max_unpacked_bytes: int = 1000 * GIB
    max_unpack_ratio: int = 500
    max_archive_files: int = 20_000_000
    max_classes: int = 100_000
    max_image_pixels: int = 250_000_000
    max_predict_instances: int = 1000
    # Unset, each of these two is half of the worker's memory.
    max_validation_memory_bytes: int | None = None
    max_prediction_memory_bytes: int | None = None

    # Downloads
    download_timeout_seconds: float = 60
    download_tries: int = 5
    download_backoff_seconds: float = 1

    # Webhooks
    webhook_timeout_seconds: float = 20
    webhook_backoff_seconds: float = 5
    webhook_give_up_seconds: float = 3 * 24 * 3600

    trainer_command: list[str] = [sys.executable, "-P", "-m", "hubtune.trainer"]
    checkpoint_every_seconds: float = 300
    predict_timeout_seconds: float = 120
    validation_timeout_seconds: float = 6 * 3600
    database_timeout_seconds: float = 10

    # Scheduling
    schedule_seconds: float = 1
    heartbeat_seconds: float = 1
    lease_seconds: float = 20
    resend_seconds: float = 5
    retry_backoff_seconds: float = 2
    max_retry_backoff_seconds: float = 300
    max_attempts_without_progress: int = 5
    max_failed_jobs_per_device: int = 3

    # Workers
    worker_address: str | None = None
    worker_first_port: int = 29400
    worker_last_port: int = 29499
    validation_slots: int = 2
    cpu_job_slots: int = 1
    warm_models: int = 3
    stop_timeout_seconds: float = 120
    stall_timeout_seconds: float = 1800
    peer_timeout_seconds: float = 300
    storage_tries: int = 5
    transfer_timeout_seconds: float = 4 * 3600
    sweep_seconds: float = 10

    @property
    def cache_dir(self) -> Path:
        return self.home / "cache"

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    @property
    def artifact_location(self) -> str:
        return self.artifact_url or str(self.home / "artifacts")
