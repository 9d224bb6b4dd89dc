"""Boxes in tables, turned boxes, and YOLO's looser forms."""

import json

import pytest

from hubtune.errors import Refusal
from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.data.boxes.prepare import prepare_boxes, read_boxes
from hubtune.trainer.data.examples import Split

NAMES = [f"{number}.jpg" for number in range(6)]
BOX = [8, 6, 24, 18]
"""On a picture of 32 by 24."""


@pytest.fixture
def read(write, photo, tmp_path):
    def run(files, images=NAMES):
        for number, name in enumerate(images):
            write(f"d/{name}", photo(number))
        for name, content in files.items():
            write(f"d/{name}", content)
        inputs, spec = (
            Inputs(model=tmp_path, dataset=tmp_path / "d"),
            JobSpec(model="m", dataset="d"),
        )
        order = ValidateOrder(spec=spec, inputs=inputs, examples_dir=tmp_path / "out")
        report = prepare_boxes(order, lambda _: None)
        splits = map(Split, order.examples_dir.glob("*/"))
        boxes = [
            box[:, :4].tolist() for each in splits for box in read_boxes(each, range(len(each)))
        ]
        return report, boxes

    return run


def rows(header, row):
    return "\n".join([header, *(row.replace("NAME", name) for name in NAMES)]).strip()


def coco(**box):
    images = [{"id": n, "file_name": name} for n, name in enumerate(NAMES)]
    annotations = [{"image_id": n, "category_id": 1, **box} for n in range(len(NAMES))]
    categories = [{"id": 1, "name": "nut"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc(box):
    text = f"<annotation><object><name>nut</name>{box}</object></annotation>"
    return {name.replace("jpg", "xml"): text for name in NAMES}


FORMS = {
    "corners": {
        "a.csv": rows("filename,width,height,class,xmin,ymin,xmax,ymax", "NAME,32,24,nut,8,6,24,18")
    },
    "sizes": {"a.csv": rows("image;label;x;y;width;height", "NAME;nut;8;6;16;12")},
    "printed list": {"a.csv": rows("image_id,bbox,label", 'NAME,"[8, 6, 16, 12]",nut')},
    "metadata": {
        "metadata.jsonl": rows(
            "", '{"file_name": "NAME", "objects": {"bbox": [[8, 6, 16, 12]], "category": ["nut"]}}'
        )
    },
    "another label": {"a.csv": rows("filename,make,x1,y1,x2,y2", "NAME,nut,8,6,24,18")},
    "objects": {
        "a.jsonl": rows(
            "", '{"image": "NAME", "objects": [{"bbox": [8, 6, 16, 12], "category": "nut"}]}'
        )
    },
    "turned COCO": {"a.json": coco(bbox=[10, 4, 12, 16], attributes={"rotation": 90})},
    "turned VOC": voc(
        "<robndbox><cx>16</cx><cy>12</cy><w>12</w><h>16</h><angle>1.5708</angle></robndbox>"
    ),
    "commas": {"classes.txt": "nut"}
    | {n.replace("jpg", "txt"): "0,0.5,0.5,0.5,0.5" for n in NAMES},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_boxes(read, form):
    report, boxes = read(FORMS[form])

    assert (report.classes, boxes) == (["nut"], [[BOX]] * len(NAMES))


def test_an_image_may_have_two_extensions(read):
    labels = {f"{n}.webp.txt": "0 0.5 0.5 0.5 0.5" for n in range(6)}

    assert read(labels, [f"{n}.webp.jpg" for n in range(6)])[1] == [[BOX]] * 6


def test_data_yaml_says_which_folder_is_which_split(read):
    images = [f"{folder}/images/{n}.jpg" for n, folder in enumerate("aaabbc")]
    labels = {name.replace("images", "labels")[:-3] + "txt": "0 0.5 0.5 0.5 0.5" for name in images}
    paths = "train: /home/me/set/a/images\nval: ../b/images\ntest: [c/images]\nnames: [nut]"

    report, _ = read(labels | {"data.yaml": paths}, images)

    assert (report.train, report.validation, report.test) == (3, 2, 1)


def test_a_stale_data_yaml_puts_no_held_out_image_into_training(read):
    images = [f"{folder}/images/{n}.jpg" for n, folder in enumerate(["train", "valid", "test"] * 2)]
    labels = {name.replace("images", "labels")[:-3] + "txt": "0 0.5 0.5 0.5 0.5" for name in images}
    paths = "train: ../train/images\nval: ../train/images\nnames: [nut]"

    report, _ = read(labels | {"data.yaml": paths}, images)

    assert (report.train, report.validation, report.test) == (2, 2, 2)


def test_coco_boxes_in_shares_are_named_as_that(read):
    with pytest.raises(Refusal, match="looks like shares of the image"):
        read({"a.json": coco(bbox=[0.25, 0.25, 0.5, 0.5])})


def test_a_json_list_of_records_is_a_table_of_boxes(read):
    sides = dict(zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True))
    records = [{"filename": name, "class": "cell", **sides} for name in NAMES]

    report, boxes = read({"boxes.json": json.dumps(records)})

    assert (report.classes, boxes) == (["cell"], [[BOX]] * len(NAMES))
