"""The predict route over real workers, with the scripted trainer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import running_cluster
from tests.system.scripted_jobs import stored_files


@pytest.fixture(scope="module")
def cluster(request):
    with running_cluster(request, "production", warm_models=2) as running:
        yield running


@pytest.fixture(scope="module")
def jobs(cluster):
    """By the number of steps, which each model gives as its answer."""
    ids = {steps: cluster.submit({"steps": steps}) for steps in (1, 2, 3)}
    return {steps: cluster.reach(job, "succeeded")["id"] for steps, job in ids.items()}


def ask(cluster, job, text="a"):
    return cluster.http.post(f"/jobs/{job}/predict", json={"instances": [text]})


def answer(cluster, job, text="a"):
    """The label, the model that gave it, and the id of its process."""
    [prediction] = ask(cluster, job, text).raise_for_status().json()["predictions"]
    [(model, process)] = prediction["scores"].items()
    return prediction["label"], model, process


def unpacked(cluster):
    scratch = cluster.settings["home"] / "workers/first/scratch"
    return {path.read_text(): path for path in scratch.glob("*/saved_model.pb")}


def test_the_models_used_last_stay_warm(cluster, jobs):
    answers = [answer(cluster, jobs[steps]) for steps in (1, 2)]
    before = unpacked(cluster)
    answers += [answer(cluster, jobs[steps]) for steps in (1, 3)]
    assert unpacked(cluster).keys() == {"1 steps", "3 steps"}
    assert unpacked(cluster)["1 steps"] == before["1 steps"]
    assert len({process for *_, process in answers}) == 1


def test_callers_at_once_each_get_their_own_answer(cluster, jobs):
    asked = [(f"text {n}\0é", 1 + n % 3) for n in range(12)]
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda each: answer(cluster, jobs[each[1]], each[0])[:2], asked)
    assert list(answers) == [(text, f"{steps} steps") for text, steps in asked]


def test_a_damaged_export_fails_alone(cluster, jobs):
    job = cluster.reach(cluster.submit({"steps": 4}), "succeeded")["id"]
    stored_files(cluster, job)["saved_model.tar.gz"].write_text("damaged")
    assert ask(cluster, job).json()["error"]["code"] == "checksum_mismatch"
    assert answer(cluster, jobs[1])[1] == "1 steps"


def test_another_worker_answers_for_a_killed_one_and_503_comes_once_none_is_left(cluster, jobs):
    second = cluster.add_worker("second", 0)
    cluster.services["first"].kill()  # It counts as online until its lease ends.
    assert len({answer(cluster, job)[2] for job in jobs.values()}) == 1
    second.stop()
    reply = ask(cluster, jobs[1])
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
    assert int(reply.headers["Retry-After"]) > 0
