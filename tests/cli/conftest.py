import sys
from typing import NamedTuple

import pytest

from hubtune.cli.main import main
from tests.api.service import TOKEN
from tests.sdk.relay import relay
from tests.sdk.trained import service, shared_service

__all__ = ["relay", "service", "shared_service"]


class Printed(NamedTuple):
    out: str
    err: str


@pytest.fixture
def run(run_in_folder, service, monkeypatch):
    monkeypatch.setenv("HUBTUNE_HOME", str(service.settings.home))
    monkeypatch.setenv("HUBTUNE_URL", service.url)
    monkeypatch.setenv("HUBTUNE_TOKEN", TOKEN)
    return run_in_folder


@pytest.fixture
def run_in_folder(monkeypatch, capsys, tmp_path):
    """Run a command in `tmp_path`, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hubtune", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = Printed(*capsys.readouterr())
        assert (ended.value.code or 0) == status, printed
        return printed

    return run_command
