"""A job's path through real API and worker processes, with the scripted trainer."""

import hashlib
import json

from tests.support.cluster import TOKEN
from tests.system.scripted_jobs import checkpoints, gone, held_at_step_3, losses, reasons, starts


def test_a_job_trains_publishes_and_predicts(cluster):
    job = cluster.submit({"steps": 8}, gpus=2)
    view = cluster.reach(job, "succeeded")

    assert view["attempts"][0]["devices"] == ["first/cpu:0", "first/cpu:1"]
    assert view["result"]["metrics"] == {"loss": 0.5}
    assert view["gpu_seconds"] > 0
    assert [step for step, _ in losses(cluster, job)] == list(range(1, 9))
    assert checkpoints(cluster, job) == [2, 6, 8]  # The best and the last two.
    assert len(list(cluster.folder.glob(f"**/jobs/{job}/*/checkpoints/*"))) == 3
    events = cluster.get(f"/jobs/{job}/events", limit=100)["data"]
    states = [event["data"]["state"] for event in events if event["type"] == "state"]
    assert states == ["validating", "queued", "running", "succeeded"]
    [artifact] = cluster.get(f"/jobs/{job}/artifacts")["data"]
    content = cluster.http.get(f"/jobs/{job}/artifacts/saved_model.tar.gz").content
    assert hashlib.sha256(content).hexdigest() == artifact["sha256"]
    [seen] = starts(cluster, job)
    assert seen["environment"]["CUDA_VISIBLE_DEVICES"] == ""
    assert TOKEN not in json.dumps(seen)

    first, second = (cluster.post(f"/jobs/{job}/predict", instances=["a"]) for _ in range(2))
    assert list(first["predictions"][0]["scores"]) == ["8 steps"]
    assert first == second  # The score is the trainer's process id: it stayed warm.


def test_bad_input_fails_without_taking_a_device(cluster):
    view = cluster.reach(cluster.submit({"refuse": True}), "failed")
    assert (view["error"]["code"], view["attempts"]) == ("too_few_classes", [])


def test_cancelling_ends_the_trainer_and_the_next_job_gets_its_devices(cluster):
    job = held_at_step_3(cluster, gpus=2)
    waiting = cluster.submit({}, gpus=1)
    cluster.reach(waiting, "queued")
    [seen] = starts(cluster, job)
    assert not gone(seen["pid"])

    assert cluster.post(f"/jobs/{job}/cancel")["state"] == "cancelled"
    cluster.reach(waiting, "succeeded")
    assert gone(seen["pid"])


def test_a_paused_job_resumes_from_its_checkpoint_on_more_devices(cluster):
    job = held_at_step_3(cluster)
    cluster.post(f"/jobs/{job}/pause")
    cluster.reach(job, "paused")
    cluster.post(f"/jobs/{job}/resume", gpus=2)

    assert reasons(cluster.reach(job, "succeeded")) == ["paused", "succeeded"]
    assert [seen["order"]["devices"] for seen in starts(cluster, job)] == [1, 2]
    # Each value is the step from which its trainer started.
    assert losses(cluster, job) == [(step, 0 if step <= 3 else 3) for step in range(1, 9)]


def test_a_crashed_trainer_resumes_and_each_step_shows_once(cluster):
    job = cluster.submit({"crash_at": 3})
    assert reasons(cluster.reach(job, "succeeded")) == ["trainer_crashed", "succeeded"]
    assert losses(cluster, job) == [(step, 0 if step <= 2 else 2) for step in range(1, 9)]


def test_the_kind_of_fault_decides_how_often_a_job_is_tried(cluster):
    jobs = {fault: cluster.submit({"fault": fault}) for fault in ("job", "host", "memory")}
    assert reasons(cluster.reach(jobs["job"], "failed")) == ["job_fault"]
    assert reasons(cluster.reach(jobs["host"], "failed")) == ["host_fault"] * 3
    assert cluster.reach(jobs["memory"], "failed")["error"]["code"] == "out_of_memory"
    plans = [seen["order"]["resolved"] for seen in starts(cluster, jobs["memory"])]
    assert [plan["accumulation_steps"] for plan in plans] == [1, 2, 4]


def test_members_of_one_attempt_share_a_cluster(cluster):
    job = cluster.submit({"hold_at": 1}, gpus=2, strategy="multi_worker")
    cluster.wait_for(lambda: len(starts(cluster, job)) == 2)
    one, other = (seen["order"]["cluster"] for seen in starts(cluster, job))
    cluster.post(f"/jobs/{job}/cancel")
    assert one["tasks"] == other["tasks"]
    assert len(set(one["tasks"]["worker"])) == 2
    assert {one["roles"][0]["index"], other["roles"][0]["index"]} == {0, 1}


def test_a_killed_worker_leaves_no_trainer_and_its_job_resumes(cluster):
    job = held_at_step_3(cluster)
    [seen] = starts(cluster, job)
    cluster.services["first"].kill()
    cluster.wait_for(lambda: gone(seen["pid"]))
    cluster.services["first"].start()
    assert reasons(cluster.reach(job, "succeeded")) == ["worker_lost", "succeeded"]


def test_a_stopped_worker_checkpoints_and_hands_its_job_back(cluster):
    job = held_at_step_3(cluster)
    assert cluster.services["first"].stop() == 0
    assert checkpoints(cluster, job) == [2, 3]
    cluster.services["first"].start()
    assert reasons(cluster.reach(job, "succeeded")) == ["worker_stopped", "succeeded"]
