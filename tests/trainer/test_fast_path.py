"""What makes a job faster must not change its result."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.events import Checkpointed, Validated, Warned
from hubtune.orders import Cache, ValidateOrder
from hubtune.reports import Resizing
from hubtune.spec import JobSpec
from hubtune.trainer.caches import ArrayFile, Caches, RowFile
from hubtune.trainer.training import advice
from tests.support.trainers import Run, clusters

FORK = "tests.trainer.fast_path_in_fork"
DIGESTS = {"model_digest": "m", "data_digest": "d"}
SHORT = {"head_epochs": 2, "epochs": 1, "batch_size": 12}


def cache_in(folder):
    return Cache(folder=folder, max_bytes=2**30)


@pytest.mark.parametrize(
    ("model", "data", "kinds"),
    [
        ("image_saved_model", "images", {"pixels", "features"}),
        pytest.param(
            "text_preset", "texts", {"tokens", "lengths", "features"}, marks=pytest.mark.full
        ),
    ],
)
def test_a_later_job_reads_the_cache_and_ends_the_same(
    trainers, tiny_models, tiny_data, tmp_path, model, data, kinds
):
    checked = trainers.validate(getattr(tiny_models, model), getattr(tiny_data, data), **SHORT)
    how = {"changes": DIGESTS, "cache": cache_in(tmp_path), "export": False}
    first = trainers.train(checked, **how)
    for examples in checked.order.examples_dir.glob("*/input.bin"):
        examples.write_bytes(b"?" * examples.stat().st_size)

    second = trainers.train(checked, **how)

    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == kinds
    assert len(second.losses) == 9
    assert second.losses == pytest.approx(first.losses, abs=1e-6)


@pytest.mark.full
def test_hosts_agree_when_only_one_has_a_cache(trainers, tiny_models, tiny_data, tmp_path):
    checked = trainers.validate(tiny_models.text_preset, tiny_data.texts, fine_tune=False, epochs=2)
    alone = trainers.train(checked, changes=DIGESTS, cache=cache_in(tmp_path / "0"), export=False)
    chief, other = (
        trainers.order(
            checked,
            changes=DIGESTS,
            cache=cache_in(tmp_path / str(rank)),
            strategy="multi_worker",
            cluster=cluster,
        )
        for rank, cluster in enumerate(clusters("multi_worker", 2))
    )

    with Run(trainers.command, other), Run(trainers.command, chief) as run:
        run.read_until()

    assert run.losses == pytest.approx(alone.losses, abs=1e-5)


def test_findings_resolve_other_settings_without_the_model_or_the_data(
    trainers, tiny_models, tiny_data, tmp_path
):
    first = trainers.validate(tiny_models.text_saved_model, tiny_data.texts)
    asked = {"learning_rate": 0.5, "class_weight": "balanced", "precision": "mixed_float16"}
    fresh = trainers.validate(tiny_models.text_saved_model, tiny_data.texts, **asked)
    order = ValidateOrder(
        spec=JobSpec(model="m", dataset="d", hyperparameters=asked),
        inputs={"model": tmp_path / "gone", "dataset": tmp_path / "gone"},
        examples_dir=first.order.examples_dir,
        inspection=first.last(Validated).inspection,
    )

    with Run(trainers.command, order) as run:
        run.read_until()

    assert run.last(Validated) == fresh.last(Validated)
    assert run.resolved != first.resolved


def test_findings_from_a_table_of_paths_are_not_offered(trainers, tiny_models, tiny_data, tmp_path):
    rows = (f"{path},{path.parent.name}\n" for path in tiny_data.images.glob("*/*"))
    (table := tmp_path / "photos.csv").write_text("".join(["image,label\n", *rows]))

    checked = trainers.validate(tiny_models.image_saved_model, table, fine_tune=False)

    assert not checked.last(Validated).reusable


def test_validating_a_keras_model_logs_no_warning_of_tensorflows(trainers, tiny_models, tiny_data):
    checked = trainers.validate(tiny_models.hub_bert, tiny_data.texts)

    assert checked.last(Validated)
    assert "WARNING" not in checked.log


def test_a_cpus_cheaper_forms_give_keras_outputs_and_gradients(forks):
    for name, (gap, is_another_graph) in forks.call("tests.trainer.cpu_ops_in_fork:gaps").items():
        assert (gap < 2e-5, is_another_graph) == (True, True), (name, gap)


@pytest.mark.parametrize("name", ["bert", "deberta", "modernbert"])
def test_an_encoder_skips_padding_with_the_same_masks_and_gradients(forks, tiny_models, name):
    function = "tests.trainer.cpu_ops_in_fork:real_tokens_beside_padded"
    gap, rows = forks.call(function, str(getattr(tiny_models, f"hub_{name}")))

    assert (gap < 2e-5, rows) == (True, 10), gap


def test_adam_on_a_vocabularys_used_rows_is_adam_on_all_of_them(forks):
    gap, rows = forks.call("tests.trainer.cpu_ops_in_fork:vocabulary_beside_keras")

    assert gap < 1e-5
    assert rows == [5, 9, 77, 4000, 4095]


def test_folded_batch_norm_gives_the_same_outputs_and_gradients(forks):
    gaps, folded = forks.call(f"{FORK}:folding_gaps")

    assert folded == ["plain", "biased"]
    assert max(gaps) < 1e-5


@pytest.mark.full
def test_folded_batch_norm_trains_in_mixed_precision(trainers, tiny_models, tiny_data):
    checked = trainers.validate(tiny_models.image_preset, tiny_data.images, **SHORT)
    as_on_ampere = [*trainers.command, f"{FORK}:trainer_on_generation", "[8]"]

    plain = trainers.train(checked, export=False)
    mixed = trainers.train(checked, devices=2, command=as_on_ampere)

    assert mixed.result.metrics
    assert mixed.resolved.precision == "mixed_bfloat16"
    assert mixed.losses == pytest.approx(plain.losses, abs=0.1)


@pytest.mark.full
def test_a_job_keeps_its_precision_on_other_hardware(trainers, tiny_models, tiny_data):
    checked = trainers.validate(
        tiny_models.hub_bert, tiny_data.texts, **SHORT, checkpoint_every_steps=1
    )
    as_on_ampere = [*trainers.command, f"{FORK}:trainer_on_generation", "[8]"]
    first = trainers.train(checked, export=False, command=as_on_ampere)

    resumed = trainers.train(checked, export=False, checkpoint=first.all(Checkpointed)[0].path)

    assert resumed.resolved.precision == "mixed_bfloat16"
    assert resumed.losses == pytest.approx(first.losses[1:], abs=1e-5)


def test_batches_of_cached_tokens_are_the_tokenizers_own(trainers, forks, tiny_models, tmp_path):
    texts = [
        "rain",
        "soup [PAD] bread",
        "雨",
        "team " * 99,
        *(f"goal {'a ' * n}" for n in range(20)),
    ]
    rows = (f"{text},{index % 2}\n" for index, text in enumerate(texts))
    (table := tmp_path / "texts.csv").write_text("".join(["text,label\n", *rows]))
    checked = trainers.validate(tiny_models.text_preset, table, max_length=19)

    widths = forks.call(f"{FORK}:compare_token_batches", trainers.order(checked).model_dump())

    assert max(widths) == 19
    assert len(set(widths)) > 3


def test_each_replicas_rows_are_on_its_device_before_the_step(forks):
    assert forks.call(f"{FORK}:placed_rows") == [
        {"number": ["CPU:0", [0, 1]], "text": ["CPU:0", ["a", "b"]]},
        {"number": ["CPU:1", [2, 3]], "text": ["CPU:0", ["c", "d"]]},
    ]


@pytest.mark.full
def test_xla_and_the_gpus_precision_are_used_and_keep_the_result(
    trainers, tiny_models, tiny_data, monkeypatch
):
    checked = trainers.validate(tiny_models.text_preset, tiny_data.texts, **SHORT | {"epochs": 4})
    plain = trainers.train(checked, export=False)
    as_on_ampere = [*trainers.command, f"{FORK}:trainer_on_generation", "[8]"]
    mixed = trainers.train(checked, export=False, command=as_on_ampere)
    monkeypatch.setenv("TF_XLA_FLAGS", "--tf_xla_cpu_global_jit")
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")
    afresh = [sys.executable, "-m", "hubtune.trainer"]  # The flags are read on import.
    compiled = trainers.train(checked, devices=2, export=False, command=afresh)

    assert (plain.resolved.precision, mixed.resolved.precision) == ("float32", "mixed_bfloat16")
    assert mixed.losses == pytest.approx(plain.losses, abs=0.25)
    assert "Compiled cluster using XLA" in compiled.log
    assert compiled.losses == pytest.approx(plain.losses, abs=1e-4)


def test_a_small_batch_and_slow_input_get_a_warning_each(trainers, tiny_models, tiny_data):
    checked = trainers.validate(
        tiny_models.image_saved_model, tiny_data.images, head_epochs=0, epochs=3, batch_size=12
    )
    command = [*trainers.command, f"{FORK}:trainer_with_slow_input"]

    run = trainers.train(checked, devices=2, export=False, command=command)

    small, slow = run.all(Warned)
    assert "Raise `batch_size` to 16 or more, or lower `gpus` to 1" in small.message
    assert slow.code == "input_bound"


def test_a_job_that_goes_well_gets_no_advice():
    assert advice.on_batch_size(SimpleNamespace(batch_size=32, fine_tune=True), 4) is None
    assert advice.on_batch_size(SimpleNamespace(batch_size=2, fine_tune=True), 1) is None
    assert advice.on_input(waited=10, seconds=100) is None
    assert advice.on_input(waited=2, seconds=3) is None


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 9)), st.integers(0, 160), st.booleans())
def test_a_row_is_read_whole_or_not_at_all(tmp_path_factory, written, place, cut):
    path = tmp_path_factory.mktemp("rows") / "rows"
    rows = RowFile(path, (4, 3), room=8 * 16)
    for row in written:
        rows.write(row, np.full((4, 3), row, np.uint8))
    with path.open("r+b") as file:
        file.seek(place)
        file.truncate() if cut else file.write(b"\xee")

    found = {row: each for row in range(10) if (each := rows.read(row)) is not None}

    assert all((each == row).all() for row, each in found.items())
    assert {row for row in written if row < min(place // 16, 8)} <= set(found) <= written - {8, 9}


@pytest.mark.parametrize("size", [0, 50, 140])
def test_an_array_that_is_cut_short_is_absent(tmp_path, size):
    file = ArrayFile(tmp_path / "array", tmp_path, room=1000)
    with file.draft.open("wb") as draft:
        np.save(draft, np.arange(9))
    assert file.keep().tolist() == file.read().tolist() == [*range(9)]

    os.truncate(tmp_path / "array", size)

    assert file.read() is None


def test_the_least_recently_used_files_go_first(tmp_path):
    for age, name in enumerate(("new", "too large", "older", "oldest")):
        (tmp_path / name).write_bytes(b"x" * 2 ** (18 if name == "too large" else 16))
        os.utime(tmp_path / name, (0, 1000 - age))
    cache = Cache(folder=tmp_path, max_bytes=2**17 + 2**15)

    Caches(SimpleNamespace(resolved=SimpleNamespace(**DIGESTS), cache=cache))

    assert {path.name for path in tmp_path.iterdir()} == {"new", "older"}


def test_a_cache_that_cannot_be_written_gives_way_to_the_work_folder(tmp_path):
    (tmp_path / "home").touch()
    order = SimpleNamespace(
        resolved=SimpleNamespace(**DIGESTS),
        cache=cache_in(tmp_path / "home/cache"),
        work_dir=tmp_path / "work",
    )

    rows = Caches(order).pixels("train", (2,), Resizing())
    rows.write(0, np.uint8([3, 4]))

    assert rows.read(0).tolist() == [3, 4]
