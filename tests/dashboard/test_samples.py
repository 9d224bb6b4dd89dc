"""The pages of a language model and of a detector."""

import base64
import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from hubtune.reports import Evaluation
from tests.dashboard.test_users_text import NASTY, SHOWN
from tests.sdk.trained import service, shared_service

__all__ = ["service", "shared_service"]


def jpeg():
    Image.new("RGB", (96, 64), "grey").save(content := io.BytesIO(), "JPEG", comment="yes")
    return content.getvalue()


def evaluated(service, task, result, **evaluation):
    job = service.trained(task, [NASTY])
    service.add_artifact(
        job, "evaluation.json", Evaluation(**evaluation).model_dump_json().encode()
    )
    with service.changing(job) as (_, row):
        row.result = row.result | result
    return job


def shares_of(box, picture):
    expect(box).to_be_visible()
    inner, outer = box.bounding_box(), picture.bounding_box()
    start = [
        (inner[at] - outer[at]) / outer[side] for at, side in (("x", "width"), ("y", "height"))
    ]
    return [*start, *(inner[side] / outer[side] for side in ("width", "height"))]


def test_written_texts_stand_beside_their_targets(service, page, visit):
    texts = {"source": f"{NASTY} in", "targets": [f"{NASTY} wanted"], "prediction": f"{NASTY} out"}
    job = evaluated(service, "text_to_text", {}, texts=[{"item": "a", "rouge_l": 0.5} | texts])

    visit(f"/jobs/{job}/evaluation")

    expect(page.locator(".samples li > *")).to_have_text(
        [f"a{SHOWN} in", f"Predicted · ROUGE-L 50%{SHOWN} out", f"Target{SHOWN} wanted"]
    )


def test_boxes_are_drawn_in_place_above_the_chosen_score(service, page, visit):
    box = {"label": NASTY, "box": [240, 160, 720, 320]}
    sample = {"item": "a.jpg", "thumbnail": base64.b64encode(jpeg()), "width": 960, "height": 640}
    sample |= {"labelled": [box], "predicted": [box | {"score": 0.9}, box | {"score": 0.2}]}
    result = {
        "metrics": {"loss": 1, "map50": 0.75, "map": 0.5},
        "per_class": {NASTY: {"support": 4, "map50": 0.75, "map": 0.5}},
    }
    job = evaluated(service, "object_detection", result, classes=[NASTY], images=[sample])
    in_place = pytest.approx([0.25, 0.25, 0.5, 0.25], abs=0.01)

    visit(f"/jobs/{job}/evaluation")

    expect(page.get_by_role("row").last).to_have_text(f"{SHOWN}475%50%")
    found, picture = page.locator(".box[data-score]:visible"), page.locator(".boxed img:visible")
    expect(found).to_have_text([f"{SHOWN} 90%"])
    expect(picture).to_have_js_property("naturalWidth", 96)
    assert shares_of(found, picture) == in_place
    page.get_by_role("slider").fill("0.1")
    expect(found).to_have_count(2)

    page.get_by_role("link", name="Use the model").click()
    file = {"name": "b.jpg", "mimeType": "image/jpeg", "buffer": jpeg()}
    page.locator("input[type=file]").first.set_input_files(file)
    expect(found).to_have_text([f"{SHOWN} 75%"])
    assert shares_of(found, picture) == in_place
