"""RetinaNet on ResNet-18 with every setting automatic, and the same boxes in three formats.

python -m benchmarks.detection BCCD [--formats-only]
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.data.boxes.prepare import prepare_boxes

from .pretrained import RESNET
from .service import service
from .timing import timing_of


def voc_images(source, split):
    for stem in (source / f"ImageSets/Main/{split}.txt").read_text().split():
        root = ElementTree.parse(source / f"Annotations/{stem}.xml").getroot()
        size = [int(root.findtext(f"size/{side}")) for side in ("width", "height")]
        sides = [f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
        boxes = [
            (each.findtext("name"), *(int(each.findtext(side)) for side in sides))
            for each in root.iter("object")
        ]
        yield source / f"JPEGImages/{stem}.jpg", size, boxes


def convert(source, coco, yolo):
    names = {}
    for split in ("train", "val", "test"):
        images, annotations = [], []
        for folder in (coco / split, yolo / split):
            folder.mkdir(parents=True)
        for number, (image, (width, height), boxes) in enumerate(voc_images(source, split)):
            for folder in (coco / split, yolo / split):
                shutil.copy(image, folder)
            images.append({"id": number, "file_name": image.name, "width": width, "height": height})
            lines = []
            for name, left, top, right, bottom in boxes:
                label, across, down = names.setdefault(name, len(names)), right - left, bottom - top
                box = [left, top, across, down]
                annotations.append({"image_id": number, "category_id": label, "bbox": box})
                shares = (left + across / 2) / width, (top + down / 2) / height
                shares += across / width, down / height
                lines.append(f"{label} {' '.join(f'{share:.6f}' for share in shares)}\n")
            (yolo / split / f"{image.stem}.txt").write_text("".join(lines))
        categories = [{"id": label, "name": name} for name, label in names.items()]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (coco / f"{split}.json").write_text(json.dumps(document))
    (yolo / "classes.txt").write_text("\n".join(names))


def prepared(dataset, folder):
    spec, inputs = JobSpec(model="m", dataset="d"), Inputs(model=folder, dataset=dataset)
    report = prepare_boxes(ValidateOrder(spec=spec, inputs=inputs, examples_dir=folder), id)
    files = sorted(path for path in folder.glob("*/*") if not path.name.startswith("origin"))
    return report, [path.read_bytes() for path in files]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bccd", type=lambda path: Path(path).resolve())
    parser.add_argument("--formats-only", action="store_true")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        convert(asked.bccd, coco := Path(name, "coco"), yolo := Path(name, "yolo"))
        report, wanted = prepared(asked.bccd, Path(name, "from-voc"))
        print(report.boxes, *report.problems, sep="\n")
        for other in (coco, yolo):
            same = prepared(other, Path(name, f"from-{other.name}"))[1] == wanted
            print(f"{other.name} gives the same examples: {same}", flush=True)
        if asked.formats_only:
            return
        with service(Path(name), data_roots=asked.bccd) as (_, client):
            job = client.jobs.create(RESNET, asked.bccd.as_uri()).wait(progress=False)
            print(
                timing_of(job), job.resolved.input_shape, job.resolved.phases, job.result, sep="\n"
            )


if __name__ == "__main__":
    main()
