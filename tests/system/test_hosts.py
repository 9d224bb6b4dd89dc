"""Real trainers on several workers, through the API."""

import random
import socket
import sys
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from tests.support.cluster import Cluster, environment
from tests.support.namespaces import separate_hosts
from tests.support.servers import Service

# Dropout and augmentation are on. 36 examples in batches of 7 leave a last batch of one.
SETTINGS = {"head_epochs": 0, "epochs": 2, "batch_size": 7, "optimizer": "sgd", "patience": 0}
PORTS = 12


def free_port_range():
    """Below the ports that the system hands out by itself."""
    while True:
        first = random.SystemRandom().randrange(20_000, 29_000)
        with suppress(OSError), holding(range(first, first + PORTS)):
            return {"worker_first_port": first, "worker_last_port": first + PORTS - 1}


@contextmanager
def holding(ports):
    with ExitStack() as stack:
        for port in ports:
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        yield


@pytest.fixture(scope="module")
def start_service(tmp_path_factory, trainer_command, fixtures_root):
    @contextmanager
    def start(cpu_devices, **settings):
        settings |= {"trainer_command": trainer_command, "data_roots": fixtures_root}
        folder = tmp_path_factory.mktemp("hosts")
        with closing(Cluster(folder, **settings, **free_port_range())) as service:
            service.start(cpu_devices=cpu_devices)
            yield service

    return start


@pytest.fixture(scope="module")
def two_workers(start_service):
    with start_service(1) as service:
        service.add_worker("second", 1)
        yield service


@pytest.fixture(scope="module")
def submit(tiny_models, tiny_data):
    def submit(service, settings=None, **fields):
        spec = {"model": str(tiny_models.image_saved_model), "dataset": str(tiny_data.images)}
        spec |= {"gpus": 2, "hyperparameters": SETTINGS | (settings or {})}
        return service.post("/jobs", **spec | fields)["id"]

    return submit


@pytest.fixture(scope="module")
def on_one_device(trainers, tiny_models, tiny_data):
    def losses(**settings):
        model, images = tiny_models.image_saved_model, tiny_data.images
        validated = trainers.validate(model, images, **SETTINGS | settings)
        return dict(trainers.train(validated, export=False).series())

    return losses


@contextmanager
def worker(service, name, launcher=(), **settings):
    """One device, with settings of its own. It leaves validating to the others."""
    command = [*launcher, sys.executable, "-m", "hubtune.workers", "--name", name]
    env = environment(**service.settings | {"validation_slots": 0} | settings)
    process = Service([*command, "--cpu-devices", 1], service.folder / f"{name}.log", env=env)
    service.services[name] = process.start()
    try:
        service.wait_for(lambda: name in {w["name"] for w in service.get("/workers")["data"]})
        yield
    finally:
        process.stop()


def losses(service, job):
    for series in service.get(f"/jobs/{job}/metrics")["data"]:
        if (series["split"], series["name"]) == ("train", "loss"):
            assert series["steps"] == list(range(1, len(series["steps"]) + 1))
            return dict(zip(series["steps"], series["values"], strict=True))
    return {}


def reasons(view):
    return [attempt["end_reason"] for attempt in view["attempts"]]


def test_two_workers_of_one_device_train_as_one_device_does(two_workers, submit, on_one_device):
    job = submit(two_workers)
    view = two_workers.reach(job, "succeeded", timeout=240)

    assert reasons(view) == ["succeeded"]
    assert view["attempts"][0]["devices"] == ["first/cpu:0", "second/cpu:0"]
    assert view["resolved"]["topology"]["strategy"] == "multi_worker"
    assert losses(two_workers, job) == pytest.approx(on_one_device(), abs=1e-5)
    # Only the chief publishes.
    steps = [each["step"] for each in two_workers.get(f"/jobs/{job}/checkpoints")["data"]]
    assert len(steps) == len(set(steps)) > 0
    stored = two_workers.settings["home"] / "artifacts"
    assert len([path for path in stored.rglob("saved_model.tar.gz") if job in str(path)]) == 1
    two_workers.wait_for(
        lambda: all(w["devices"][0]["state"] == "free" for w in two_workers.get("/workers")["data"])
    )


@pytest.mark.full
def test_a_paused_job_keeps_its_last_step_and_resumes_on_both(two_workers, submit, on_one_device):
    job = submit(two_workers, {"epochs": 100})
    two_workers.wait_for(lambda: losses(two_workers, job), timeout=240)
    two_workers.post(f"/jobs/{job}/pause")
    two_workers.reach(job, "paused")
    steps = [each["step"] for each in two_workers.get(f"/jobs/{job}/checkpoints")["data"]]
    assert max(steps) == max(losses(two_workers, job)) < 600

    two_workers.post(f"/jobs/{job}/resume")
    view = two_workers.reach(job, "succeeded", timeout=240)
    assert reasons(view) == ["paused", "succeeded"]
    assert [attempt["hosts"] for attempt in view["attempts"]] == [["first", "second"]] * 2
    assert losses(two_workers, job) == pytest.approx(on_one_device(epochs=100), abs=1e-3)


def test_parameter_servers_train_and_a_taken_port_costs_one_attempt(two_workers, submit):
    first = two_workers.settings["worker_first_port"]
    with holding([first]):
        job = submit(two_workers, strategy="parameter_server")
        view = two_workers.reach(job, "succeeded", timeout=240)

    assert reasons(view) == ["host_fault", "succeeded"]
    error = view["attempts"][0]["error"]
    assert f"127.0.0.1:{first} cannot be used" in error["message"]
    assert "HUBTUNE_WORKER_FIRST_PORT" in error["hint"]
    topology = view["resolved"]["topology"]
    assert (topology["strategy"], topology["parameter_servers"]) == ("parameter_server", 2)
    assert len(losses(two_workers, job)) == 12


@pytest.mark.full
def test_a_member_that_never_arrives_is_named(start_service, submit):
    asleep = [sys.executable, "-IS", "-c", "import sys; sys.stdin.read()"]
    with (
        start_service(1, peer_timeout_seconds=2, max_attempts_without_progress=1) as service,
        worker(service, "second", trainer_command=asleep),
    ):
        view = service.reach(submit(service), "failed")

    assert reasons(view) == ["host_fault"]
    assert view["error"]["code"] == "peer_lost"
    assert "did not arrive in 2 s: worker 1 at 127.0.0.1:" in view["error"]["message"]


@pytest.mark.full
def test_two_workers_in_separate_network_namespaces(start_service, submit, on_one_device):
    with separate_hosts(2) as hosts, start_service(0) as service, ExitStack() as workers:
        for name, host in zip(("left", "right"), hosts, strict=True):
            command = host.trainer_command(service.settings["trainer_command"])
            settings = {"worker_address": host.address, "trainer_command": command}
            workers.enter_context(worker(service, name, host.launcher, **settings))
        job = submit(service)
        view = service.reach(job, "succeeded", timeout=280)

        assert [attempt["hosts"] for attempt in view["attempts"]] == [["left", "right"]]
        assert losses(service, job) == pytest.approx(on_one_device(), abs=1e-5)
        assert all(host.bytes_sent() > 10_000 for host in hosts)
