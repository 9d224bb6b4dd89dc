import io
import json
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from hubtune.errors import Refusal
from hubtune.orders import DataLimits, Inputs, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.data.boxes.annotation import Annotation, Box
from hubtune.trainer.data.boxes.mending import Mended, UnusableBoxes, mend
from hubtune.trainer.data.boxes.prepare import prepare_boxes, read_boxes
from hubtune.trainer.data.examples import Split
from tests.support.tiny_data import scenes, voc_text

SCENES = list(scenes(12))
NAMES = ["red", "green", "blue"]  # Not sorted, as formats that number them need not be.
WANTED = {f"{at}.png": sorted(boxes) for at, (_, boxes) in enumerate(SCENES)}


def encoded(picture, form="PNG", **options):
    picture.save(content := io.BytesIO(), form, **options)
    return content.getvalue()


def as_voc(rows=range(12), images="", labels=""):
    files = {f"{labels}{at}.xml": voc_text(SCENES[at][1], filename=f"{at}.png") for at in rows}
    return files | pictures(rows, images)


def as_coco(rows=range(12), images="", name="labels.json"):
    boxes = [(at, *box) for at in rows for box in SCENES[at][1]]
    document = {
        "images": [{"id": at, "file_name": f"{at}.png", "width": 96, "height": 64} for at in rows],
        "categories": [{"id": at + 1, "name": name} for at, name in enumerate([*NAMES, "unused"])],
        "annotations": [
            {"image_id": at, "category_id": NAMES.index(name) + 1, "bbox": [x, y, r - x, b - y]}
            for at, name, x, y, r, b in boxes
        ],
    }
    return {name: json.dumps(document)} | pictures(rows, images)


def as_yolo(rows=range(12), images="", labels=""):
    def line(name, x, y, r, b):
        shares = (x + r) / 192, (y + b) / 128, (r - x) / 96, (b - y) / 64
        return f"{NAMES.index(name)} {' '.join(f'{share:.6f}' for share in shares)}\n"

    texts = {f"{labels}{at}.txt": "".join(line(*box) for box in SCENES[at][1]) for at in rows}
    return {name: text for name, text in texts.items() if text} | pictures(rows, images)


def pictures(rows, folder):
    return {f"{folder}{at}.png": encoded(SCENES[at][0]) for at in rows}


def changed(files, suffix, change):
    return {name: change(text) if name.endswith(suffix) else text for name, text in files.items()}


CLASSES_TXT = {"classes.txt": "\n".join(NAMES)}
TRAIN, VALID, TEST = range(6), range(6, 9), range(9, 12)


@pytest.fixture
def prepared(write, tmp_path):
    numbers = count()

    def run(files, dataset="", limits=None, validation=None, **fields):
        root = tmp_path / str(next(numbers))
        for name, content in files.items():
            write(root / "data" / name, content)
        inputs = Inputs(model=root, dataset=root / "data" / dataset)
        if validation:
            inputs.validation_dataset = root / "data" / validation
            fields["validation_dataset"] = "uri"
        order = ValidateOrder(
            spec=JobSpec(model="m", dataset="d", **fields),
            inputs=inputs,
            examples_dir=root / "examples",
            limits=limits or DataLimits(),
        )
        report = prepare_boxes(order, lambda _: None)
        found = SimpleNamespace(report=report, boxes={}, splits={}, ignored=0)
        for folder in order.examples_dir.glob("*/"):
            rows = range(len(split := Split(folder)))
            names = [
                each.decode().split("/")[-1].split(": ")[-1] for each in split.read("origin", rows)
            ]
            found.splits[split.name] = set(names)
            assert getattr(report, split.name) == len(names)
            for name, boxes in zip(names, read_boxes(split, rows), strict=True):
                found.ignored += boxes[:, 5].sum()
                found.boxes[name] = sorted(
                    (report.classes[int(row[4])], *row[:4]) for row in boxes.tolist()
                )
        found.warnings = "\n".join(report.warnings)
        found.problems = {each.item: each.reason for each in report.problems}
        return found

    return run


FORMS = {
    "VOC": as_voc(),
    "VOC in its folders": as_voc(images="VOC/JPEGImages/", labels="VOC/Annotations/"),
    "VOC with stale names": changed(
        as_voc(), ".xml", lambda text: text.replace(".png", "-old.jpg")
    ),
    "VOC with no size": changed(as_voc(), ".xml", lambda text: text.replace("t>64", "t>0")),
    "VOC with a mark": changed(as_voc(), ".xml", lambda text: text.encode("utf-8-sig")),
    "VOC in UTF-16": changed(as_voc(), ".xml", lambda text: text.encode("utf-16")),
    "VOC with decimals": changed(as_voc(), ".xml", lambda text: text.replace("</xm", ".0 </xm")),
    "COCO": as_coco(),
    "COCO in its folders": as_coco(images="images/", name="annotations/instances_default.json"),
    "COCO with a mark": changed(as_coco(), ".json", lambda text: text.encode("utf-8-sig")),
    "COCO in UTF-16": changed(as_coco(), ".json", lambda text: text.encode("utf-16")),
    "COCO from Windows": changed(
        as_coco(), ".json", lambda text: text.replace('file_name": "', r'file_name": "C:\\my\\')
    ),
    "COCO beside a model's results": as_coco() | {"found.json": '[{"image_id": 1, "bbox": []}]'},
    "YOLO": as_yolo() | CLASSES_TXT,
    "YOLO beside less VOC": as_yolo() | CLASSES_TXT | as_voc([1]),
    "YOLO beside masks and other YAML": as_yolo(images="images/", labels="labels/")
    | pictures(range(12), "masks/")
    | CLASSES_TXT
    | {"run.yaml": "a: 1\n---\nb: 2"},
    "YOLO with poses": changed(as_yolo(), ".txt", lambda text: text.replace("\n", " 0 0 1 1\n"))
    | {"data.yaml": f"kpt_shape: [2, 2]\nnames: {NAMES}"},
    "YOLO with a list in YAML": as_yolo(images="images/", labels="labels/")
    | {"data.yaml": f"names: {NAMES}", "README.txt": "1 2 3"},
    "YOLO with a map in YAML": as_yolo() | {"a.yml": "names:\n  0: red\n  1: green\n  2: blue"},
    "YOLO from Notepad": changed(
        as_yolo() | CLASSES_TXT, ".txt", lambda text: f"\ufeff{text}\n\n".replace("\n", " \r\n")
    ),
    "YOLO with commas": changed(as_yolo(), ".txt", lambda text: text.replace(".", ","))
    | {"obj.names": "\n".join(NAMES)},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_boxes_negatives_and_split(prepared, form):
    found = prepared(FORMS[form])

    assert found.boxes == WANTED
    assert found.report.classes == ["blue", "green", "red"]
    assert found.splits == prepared(FORMS["VOC"]).splits
    assert (found.report.skipped, found.report.boxes.mended, found.report.boxes.kept) == (0, 0, 18)


def listing(rows, form="{}\n"):
    return "".join(map(form.format, rows))


@pytest.mark.parametrize(
    "files",
    [
        as_voc(images="test_project/JPEGImages/", labels="test_project/Annotations/")
        | {
            "test_project/ImageSets/Main/trainval.txt": listing(range(9)),
            "test_project/ImageSets/Main/val.txt": listing(VALID),
            "test_project/ImageSets/Main/test.txt": listing(TEST),
            "test_project/ImageSets/Segmentation/val.txt": listing(TRAIN),
        },
        as_coco(TRAIN, "train2017/", "annotations/instances_train2017.json")
        | as_coco(VALID, "val2017/", "annotations/instances_val2017.json")
        | as_coco(VALID, "val2017/", "annotations/person_keypoints_val2017.json")
        | as_coco(TEST, "test2017/", "annotations/instances_test2017.json"),
        CLASSES_TXT
        | as_yolo(TRAIN, "images/train/", "labels/train/")
        | as_yolo(VALID, "images/val/", "labels/val/")
        | as_yolo(TEST, "images/test/", "labels/test/"),
        CLASSES_TXT
        | as_yolo()
        | {"valid.txt": listing(VALID, "data/obj/{}.png\n"), "test.txt": listing(TEST, "{}.png\n")},
        as_voc(TRAIN, "test_rig/", "test_rig/")
        | as_voc(range(6, 12), "other/", "other/")
        | {
            f"autosplit_{name}.txt": listing(rows, "./{0}.png ./{0}.xml\n")
            for name, rows in (("train", TRAIN), ("val", VALID), ("test", TEST))
        },
    ],
    ids=["VOC lists", "COCO files", "YOLO folders", "YOLO lists", "lists over folders"],
)
def test_a_data_set_keeps_its_own_splits(prepared, files):
    found = prepared(files)

    assert found.boxes == WANTED
    wanted = {"train": TRAIN, "validation": VALID, "test": TEST}
    assert found.splits == {name: {f"{at}.png" for at in rows} for name, rows in wanted.items()}


@pytest.mark.parametrize(
    ("first", "second", "lists"),
    [
        ("train", "valid", {}),
        ("a", "b", {"train.txt": "a/images/1.png\na/images/2.png", "val.txt": "b/images/1.png"}),
    ],
)
def test_equal_names_in_two_splits_keep_their_own_boxes(prepared, first, second, lists):
    files = as_yolo([1, 2], f"{first}/images/", f"{first}/labels/") | CLASSES_TXT | lists
    other = as_yolo([3], f"{second}/images/", f"{second}/labels/")
    files |= {name.replace("3.", "1."): content for name, content in other.items()}

    counts = prepared(files).report.class_counts

    assert [sum(counts[name].values()) for name in ("train", "validation")] == [3, 3]


def test_a_missing_image_is_not_replaced_by_another_split_s(prepared):
    files = as_coco(range(11), "train/", "train/boxes.json") | as_coco([11], "val/", "val/b.json")
    files["test/1.png"] = files.pop("train/1.png")
    assert "no image '1.png'" in prepared(files).problems["train/boxes.json image '1'"]


def test_what_yolo_leaves_unsaid_is_named(prepared):
    warnings = prepared(as_yolo()).warnings
    assert "having no label file: 0.png, 4.png, 8.png." in warnings
    assert "go by their numbers" in warnings


def test_separate_validation_data_takes_the_training_data_s_names(prepared):
    files = as_yolo(TRAIN, "a/", "a/") | {"a/classes.txt": "\n".join(NAMES)}
    found = prepared(files | as_yolo(range(6, 12), "b/", "b/"), "a", validation="b")
    assert (found.boxes, len(found.splits["validation"])) == (WANTED, 6)


def test_a_lone_coco_file_finds_its_images_but_only_where_jobs_may_read(prepared):
    files = as_coco(images="train2017/", name="annotations/instances_train2017.json")
    dataset = "annotations/instances_train2017.json"
    assert prepared(files, dataset).boxes == WANTED
    with pytest.raises(Refusal, match="there is no image"):
        prepared(files, dataset, DataLimits(readable_roots=[]))


GOOD = ("red", 10, 10, 40, 30)


@pytest.mark.parametrize(
    ("written", "size", "wanted", "told"),
    [
        ((40, 30, 10, 10), (96, 64), (10, 10, 40, 30), "swapped corners"),
        ((-5, 10, 40, 70), (96, 64), (0, 10, 40, 64), "cut at its edge"),
        ((20, 20, 80, 60), (192, 128), (10, 10, 40, 30), "another size"),
        ((50, 10, 90, 30), (64, 96), (50, 10, 90, 30), "kept as written"),
    ],
)
def test_a_box_is_mended_where_that_is_certain(prepared, written, size, wanted, told):
    found = prepared(as_voc() | {"0.xml": voc_text([("red", *written)], size)})

    assert found.boxes["0.png"] == [("red", *wanted)]
    assert found.report.boxes.mended == 1
    assert told in found.warnings
    assert "0.xml object 1" in found.warnings


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (("red", 5, 5, 5, 5), "no area"),
        (("red", 100, 5, 120, 20), "outside the image"),
        (("red", 5, "nan", 20, 20), "four numbers"),
        ((" ", 5, 5, 20, 20), "class is empty"),
    ],
)
def test_a_bad_box_is_reported_and_its_image_kept(prepared, bad, reason):
    found = prepared(as_voc() | {"0.xml": voc_text([GOOD, bad])})

    assert found.boxes["0.png"] == [GOOD]
    assert (found.report.skipped, found.report.boxes.skipped) == (0, 1)
    assert reason in found.problems["0.xml object 2"]


@pytest.mark.parametrize(
    ("change", "item", "reason"),
    [
        ({"0.xml": voc_text([GOOD], (500, 500))}, "0.png", "500 x 500 pixels, but it has 96 x 64"),
        ({"0.xml": voc_text([("red", 5, 5, 5, 5)])}, "0.png", "none of its boxes"),
        ({"0.xml": voc_text([GOOD])[:-30]}, "0.xml", "not valid XML"),
        ({"0.png": b"text"}, "0.png", "not a JPEG"),
        ({"0.png": None}, "0.xml", "there is no image"),
        ({"0.xml": None}, "0.png", "no XML file"),
    ],
)
def test_an_image_that_cannot_be_trusted_is_skipped_once(prepared, change, item, reason):
    found = prepared({name: each for name, each in (as_voc() | change).items() if each})

    assert (len(found.boxes), found.report.skipped) == (11, 1)
    assert reason in found.problems[item]


def test_crowds_and_difficult_boxes_are_kept_as_ignored(prepared):
    difficult = voc_text([GOOD]).replace("<bndbox>", "<difficult>1</difficult><bndbox>")
    crowd = changed(as_coco(), ".json", lambda text: text.replace('"bbox', '"iscrowd":1,"bbox', 1))
    assert prepared(as_voc() | {"0.xml": difficult}).ignored == prepared(crowd).ignored == 1


def with_orientation(orientation):
    """The stored file, and the box of its one white patch as a viewer shows it."""
    picture, exif = Image.new("RGB", (96, 64)), Image.Exif()
    picture.paste("white", GOOD[1:])
    exif[ExifTags.Base.Orientation] = orientation
    content = encoded(picture, exif=exif)
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    return content, shown.size, ("red", *shown.getbbox())


@pytest.mark.parametrize("drawn", ["stored", "upright"])
def test_boxes_follow_every_exif_rotation(prepared, drawn):
    files, wanted = as_voc(), {}
    for orientation in range(1, 9):
        content, size, wanted[f"{orientation}.png"] = with_orientation(orientation)
        upright = voc_text([wanted[f"{orientation}.png"]], size)
        files[f"{orientation}.png"] = content
        files[f"{orientation}.xml"] = voc_text([GOOD]) if drawn == "stored" else upright

    found = prepared(files)

    assert {name: found.boxes[name][0] for name in wanted} == wanted
    assert "nothing to show" not in found.warnings


def test_a_rotation_that_nothing_settles_is_named(prepared):
    found = prepared(as_voc() | {"0.png": with_orientation(3)[0], "0.xml": voc_text([GOOD])})
    assert found.boxes["0.png"] == [GOOD]
    assert "taken as drawn on the upright image" in found.warnings


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        (pictures(range(3), "cats/"), "invalid_dataset", "has no box in Pascal VOC"),
        (changed(as_coco(), ".json", lambda text: text[:-9]), "invalid_dataset", "not valid JSON"),
        (
            changed(as_coco(), ".json", lambda text: text.replace("file_name", "path")),
            "invalid_dataset",
            "without 'file_name'",
        ),
        (as_coco() | as_coco(name="copy.json"), "invalid_dataset", "annotated twice"),
        (
            changed(as_yolo(), ".txt", lambda _: "0 10 10 40 40"),
            "too_many_skipped",
            "not in shares",
        ),
        (
            changed(as_voc(), ".xml", lambda _: voc_text([GOOD, ("red", 1, 1, 1, 1)])),
            "too_many_skipped",
            "12 of 24 boxes",
        ),
        (
            as_yolo() | CLASSES_TXT | {"more/classes.txt": "blue\nred"},
            "invalid_labels",
            "number the classes differently",
        ),
        (
            as_voc(TRAIN, "red/", "red/") | as_voc(VALID, "blue/", "blue/"),
            "unsupported_task",
            "Two tasks fit",
        ),
        (
            as_voc([1], "Cats/", "Cats/")
            | as_voc([2], "Dogs/", "Dogs/")
            | {"Cats/1.xml": voc_text([GOOD]), "Dogs/2.xml": voc_text([("blue", *GOOD[1:])])},
            "unsupported_task",
            "Two tasks fit",
        ),
    ],
)
def test_a_refusal_names_the_cause(prepared, files, code, words):
    with pytest.raises(Refusal, match=words) as raised:
        prepared(files)
    assert raised.value.code == code
    assert raised.value.param
    assert raised.value.hint


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    corners=st.tuples(*[st.floats(-200, 400)] * 4),
    stated=st.sampled_from([None, (96, 64), (64, 96), (192, 128), (50, 50)]),
    orientation=st.integers(1, 8),
    others=st.sampled_from([None, True, False]),
)
def test_a_kept_box_has_area_and_lies_in_the_upright_image(corners, stated, orientation, others):
    annotation = Annotation("image", [Box("here", "red", corners)], None, stated)
    try:
        (width, height), [result] = mend(annotation, (96, 64), orientation, lambda: others)
    except UnusableBoxes:
        assert stated is not None
        return
    assert (width, height) == ((64, 96) if orientation > 4 else (96, 64))
    if isinstance(result, Mended):
        left, top, right, bottom = np.array(result.box.corners)
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
