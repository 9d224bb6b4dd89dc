"""Detectors that cannot be trained further. They are recognised only to be refused."""

from pathlib import Path
from typing import NoReturn

from hubtune.errors import ErrorCode, Refusal

from ..json_files import read_json
from .model import ModelRequest
from .tf1_files import MetaGraph, read_meta_graphs

TRAINABLE_DETECTOR = "hf://timm/resnet18.a1_in1k"
USE_INSTEAD = (
    f"Set `model` to {TRAINABLE_DETECTOR} or hf://timm/resnet50.a1_in1k, to train RetinaNet on "
    "that backbone, or to a KerasHub RetinaNet preset."
)


def recognises(folder: Path) -> bool:
    if (folder / "saved_model.pb").is_file():
        return any(map(_gives_final_boxes, read_meta_graphs(folder)))
    config = read_json(folder / "config.json")
    names = [*map(str, config.get("architectures") or ()), str(config.get("class_name"))]
    return any(name.endswith(("ForObjectDetection", "DFineBackbone")) for name in names)


def load(request: ModelRequest) -> NoReturn:
    why = (
        "it gives only its final boxes, for its own classes, and no gradient passes through those"
        if (request.folder / "saved_model.pb").is_file()
        else "of the detectors' architectures, only RetinaNet is supported"
    )
    raise Refusal(
        ErrorCode.NOT_TUNABLE,
        f"This detector cannot be trained: {why}.",
        param="model",
        hint=USE_INSTEAD,
    )


def _gives_final_boxes(graph: MetaGraph) -> bool:
    operations = graph.meta_info_def.stripped_op_list.op
    return any("NonMaxSuppression" in each.name for each in operations) or any(
        "detection_boxes" in signature.outputs for signature in graph.signature_def.values()
    )
