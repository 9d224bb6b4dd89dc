"""Bad models and data, sent to a real service whose validations are capped in memory and time."""

import json
import shutil
import struct
import zlib

import pytest

from tests.support.cluster import running_cluster

CAPS = {"max_validation_memory_bytes": 2 * 2**30, "validation_timeout_seconds": 120}


@pytest.fixture(scope="module")
def fleet(request, trainer_command, fixtures_root):
    settings = {"trainer_command": trainer_command, "max_classes": 50}
    settings |= {"data_roots": fixtures_root, "model_sources": fixtures_root}
    with running_cluster(request, "embedded", **settings, **CAPS) as running:
        yield running


def check(fleet, model, dataset, state="failed", **fields):
    spec = {"model": str(model), "dataset": str(dataset), "validate_only": True, **fields}
    job = fleet.reach(fleet.post("/jobs", **spec)["id"], state)
    return job["error"] or job["data"]


@pytest.mark.parametrize(
    ("model", "code", "named"),
    [
        ("hazard_write_file", "unsafe_model", "WriteFile"),
        ("hazard_save", "unsafe_model", "SaveV2"),
        ("hazard_print", "unsafe_model", "PrintV2"),
        ("hazard_python", "unsafe_model", "calls Python"),
        ("hazard_on_loading", "unsafe_model", "WriteFile"),
        ("hazard_lambda", "unsafe_model", "Keras lambda"),
        ("hazard_pickle", "invalid_model", "Pickles are never loaded"),
    ],
)
def test_a_model_that_could_do_harm_is_refused_unrun(
    fleet, tiny_models, tiny_data, model, code, named
):
    folder = getattr(tiny_models, model)
    error = check(fleet, folder, tiny_data.images)
    assert (error["code"], error["param"]) == (code, "model")
    assert named in error["message"]
    assert not list(folder.parent.glob("*.touched*"))


def test_so_is_a_preprocessor(fleet, tiny_models, tiny_data):
    bad = str(tiny_models.hazard_write_file)
    error = check(fleet, tiny_models.text_saved_model, tiny_data.texts, preprocessor=bad)
    assert (error["code"], error["param"]) == ("unsafe_model", "preprocessor")


def test_a_model_from_an_unlisted_source(fleet, tiny_data):
    error = check(fleet, f"upload://{'0' * 64}/model.tar", tiny_data.images)
    assert error["code"] == "model_not_allowed"
    assert "HUBTUNE_MODEL_SOURCES" in error["hint"]


def test_too_many_classes(fleet, tiny_models, fixtures_root):
    rows = (f"text {n},label-{n // 4}" for n in range(204))
    (table := fixtures_root / "classes.csv").write_text("\n".join(["text,label", *rows]))
    assert "HUBTUNE_MAX_CLASSES" in check(fleet, tiny_models.text_saved_model, table)["hint"]


def test_an_image_of_ten_billion_pixels_is_skipped(fleet, tiny_models, tiny_data, fixtures_root):
    shutil.copytree(tiny_data.images, folder := fixtures_root / "with-a-bomb")
    png = (folder / "red/0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    (folder / "red/bomb.png").write_bytes(
        png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]
    )
    [problem] = check(fleet, tiny_models.image_saved_model, folder, "succeeded")["problems"]
    assert (problem["item"], "pixels" in problem["reason"]) == ("red/bomb.png", True)


def test_a_table_cannot_name_a_file_outside_the_roots(
    fleet, tiny_models, tiny_data, fixtures_root, tmp_path
):
    shutil.copytree(tiny_data.images, folder := fixtures_root / "with-a-table")
    rows = [f"{path.relative_to(folder)},{path.parent.name}" for path in folder.glob("*/*.png")]
    outside = shutil.copy(folder / "red/0.png", tmp_path)
    (folder / "link.png").symlink_to(outside)
    table = folder / "labels.csv"
    for name in (outside, "link.png"):
        table.write_text("\n".join(["image,label", *rows, f"{name},red"]))
        assert check(fleet, tiny_models.image_saved_model, table)["code"] == "path_not_allowed"


def test_nor_can_an_annotation(fleet, tiny_models, tiny_data, fixtures_root, tmp_path):
    (folder := fixtures_root / "with-annotations").mkdir()
    outside = shutil.copy(tiny_data.images / "red/0.png", tmp_path)
    coco = {
        "images": [{"id": 1, "file_name": outside}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8]}],
        "categories": [{"id": 1, "name": "cell"}],
    }
    (file := folder / "annotations.json").write_text(json.dumps(coco))
    for dataset in (folder, file):
        error = check(fleet, tiny_models.pyramid_preset, dataset, task="object_detection")
        assert error["code"] == "too_many_skipped"
        assert "there is no image" in json.dumps(error)
