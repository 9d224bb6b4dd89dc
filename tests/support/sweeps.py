"""Running sweeps on a cluster."""

from tests.support.cluster import scripted_spec

RATE = "hyperparameters.learning_rate"
RATES = {RATE: {"min": 1e-5, "max": 0.1, "log": True}}
ENDED = ("succeeded", "failed", "cancelled")


def submit(cluster, script=None, job=None, **fields):
    job = scripted_spec(cluster.folder / "data", script or {}) | (job or {})
    return cluster.post("/sweeps", job=job, **fields)["id"]


def view_when(cluster, sweep, condition, timeout=90):
    def probe():
        view = cluster.get(f"/sweeps/{sweep}")
        return view if condition(view) or view["state"] in ENDED else None

    return cluster.wait_for(probe, timeout)


def ended(cluster, sweep, state="succeeded", timeout=90):
    view = view_when(cluster, sweep, lambda _: False, timeout)
    assert view["state"] == state, (view, cluster.output())
    return view


def winner_of(view):
    [winner] = [each for each in view["trials"] if each["job_id"] == view["best_job_id"]]
    return winner


def decisions(view):
    """All that must not depend on the devices, or on any kill."""
    trials = [(each["settings"], len(each["scores"]), each["pruned"]) for each in view["trials"]]
    return trials, winner_of(view)["number"]


def kill_and_restart(cluster, *names):
    for name in names:
        cluster.services[name].process.kill()
        cluster.services[name].process.wait()
    for name in names:
        cluster.services[name].start()
    cluster.await_api()
