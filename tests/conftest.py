from contextlib import closing

import pytest

from tests.support.forks import ForkServer
from tests.support.tiny_data import TinyData
from tests.support.tiny_models import TinyModels
from tests.support.trainers import Trainers

pytest_plugins = ["tests.support.servers", "tests.support.cluster", "tests.support.caps"]


@pytest.fixture(scope="session")
def forks():
    with closing(ForkServer()) as server:
        yield server


@pytest.fixture(scope="session")
def trainer_command(forks):
    return forks.command


@pytest.fixture(scope="session")
def trainers(trainer_command, tmp_path_factory):
    return Trainers(trainer_command, tmp_path_factory.mktemp("trainers"))


@pytest.fixture(scope="session")
def fixtures_root(tmp_path_factory):
    return tmp_path_factory.mktemp("fixtures")


@pytest.fixture(scope="session")
def tiny_models(fixtures_root, forks):
    return TinyModels(fixtures_root, forks)


@pytest.fixture(scope="session")
def tiny_data(fixtures_root):
    return TinyData(fixtures_root)
