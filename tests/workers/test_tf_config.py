import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.errors import Refusal
from hubtune.orders import Role
from hubtune.spec import JobSpec
from hubtune.workers.standalone.tf_config import read_tf_config, strategy_for


def config(kind="worker", index=0, **cluster):
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


@pytest.mark.parametrize("text", ["", " \n", "{}", config(worker=["a:1"], ps=[])])
def test_a_process_with_no_peer_trains_alone(text):
    assert read_tf_config(text, 1) is None


def test_a_master_is_the_chief():
    cluster = read_tf_config(config("master", master=["[::1]:1"], worker=["b.ns.svc:2222"]), 7)
    assert cluster.tasks == {"chief": ["[::1]:1"], "worker": ["b.ns.svc:2222"]}
    assert (cluster.roles, cluster.timeout_seconds) == ([Role(type="chief", index=0)], 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'cluster': {}}", "cannot be read: Invalid JSON"),
        (config(worker="a:1"), "cluster.worker"),
        (config(worker=["a:1", "b:1"], evaluator=["c:1"]), "has an evaluator"),
        (config("evaluator", worker=["a:1", "b:1"]), "has an evaluator"),
        (config(worker=["a:1"], ps=["b:1"]), "need a chief"),
        (config("chief", chief=["a:1"], master=["b:1"]), "more than one chief"),
        (config(index=2, worker=["a:1", "b:1"]), "names no task"),
        (config(worker=["a:1", "b"]), "HOST:PORT"),
        (config(worker=["a:1", "b:65536"]), "HOST:PORT"),
        (config(worker=["a:1", "a:1"]), "twice"),
        (config(worker=["a:1"], workers=["b:1"]), "type 'workers'"),
        ('{"sparseCluster": {"worker": {"0": "a:1"}}}', "enableDynamicWorker"),
    ],
)
def test_a_cluster_that_cannot_work_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        read_tf_config(text, 1)


def test_the_cluster_decides_the_strategy():
    cluster = read_tf_config(config(chief=["a:1"], worker=["b:1"], ps=["c:1"]), 1)
    assert strategy_for(JobSpec(model="m", dataset="d"), cluster) == "parameter_server"
    for given_cluster in (cluster, None):
        with pytest.raises(Refusal, match="asks for strategy multi_worker"):
            strategy_for(JobSpec(model="m", dataset="d", strategy="multi_worker"), given_cluster)


KINDS = st.sampled_from(["chief", "master", "worker", "ps", "evaluator", ""])
ADDRESSES = st.lists(st.integers(0, 99).map("a:{}".format) | st.text(max_size=3), max_size=2)


@settings(derandomize=True, deadline=None, database=None)
@given(KINDS, st.integers(-1, 2), st.dictionaries(KINDS, ADDRESSES, max_size=3))
def test_any_cluster_is_refused_or_keeps_this_tasks_address(kind, index, tasks):
    try:
        cluster = read_tf_config(config(kind, index, **tasks), 1)
    except Refusal:
        return
    if cluster:
        [role] = cluster.roles
        assert cluster.tasks[role.type][role.index] == tasks[kind][index]
