"""The pages of models that give several labels, or a number."""

import csv
import json

from playwright.sync_api import expect

from tests.dashboard.browser import download
from tests.dashboard.jobs import change
from tests.dashboard.test_new_job import submitted
from tests.dashboard.test_samples import evaluated
from tests.dashboard.test_users_text import NASTY, SHOWN
from tests.sdk.trained import service, shared_service

__all__ = ["service", "shared_service"]

# Whether the canvas has the points' blue at a true and a predicted share of the plotted range.
IS_DOT_AT = """(plot, [x, y]) => {
  const canvas = plot.querySelector("canvas");
  const [outer, inner] = [canvas, plot.querySelector(".u-over")].map((node) => node.getBoundingClientRect());
  const within = (share) => (share + 0.04) / 1.08;
  const at = [inner.left + within(x) * inner.width - outer.left, inner.bottom - within(y) * inner.height - outer.top];
  const [red, , blue] = canvas.getContext("2d").getImageData(...at, 1, 1).data;
  return blue > red + 80;
}"""  # noqa: E501


def predict(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_role("button", name="Predict").click()


def test_each_label_has_its_scores_and_mistakes_outline_what_differs(service, page, visit):
    scores = {"support": 4, "f1": 0.6, "precision": 0.5, "recall": 0.75, "threshold": 0.25}
    wrong = [
        {"item": "a", "labels": ["bug", NASTY], "predicted": ["bug"], "texts": ["It broke."]},
        {"item": "b", "labels": [], "predicted": ["a, b"], "texts": ["Hello."]},
    ]
    job = evaluated(service, "several_labels", {"per_class": {"bug": scores}}, label_mistakes=wrong)

    visit(f"/jobs/{job}/evaluation")

    expect(page.get_by_role("row").first).to_have_text("LabelExamplesF1PrecisionRecallThresholdF1")
    expect(page.get_by_role("row").last).to_contain_text("bug460%50%75%")
    expect(page.locator(".differs")).to_have_text([SHOWN, "a, b"])
    expect(page.locator(".mistakes li").last).to_contain_text("Labelled no label")
    saved = download(page, page.get_by_role("button", name="Download CSV")).read_text()
    rows = [*csv.reader(saved.splitlines())]
    assert [*map(json.loads, rows[-1][1:3])] == [[], ["a, b"]]

    visit(f"/jobs/{service.trained('several_labels', ['bug', 'late', 'refund'])}/use")
    predict(page, "A bug, so a refund.")
    expect(page.locator(".verdict .label")).to_have_text(["bug", "refund"])
    expect(page.locator(".picked")).to_have_text(["bug75%", "refund75%"])
    predict(page, "Hello.")
    expect(page.locator(".verdict")).to_have_text("no label")
    expect(page.locator(".picked")).to_have_count(0)


def test_numbers_are_plotted_and_shown_in_full(service, page, visit):
    error = {"item": "a", "value": 1_250_000, "predicted": 1_750_000.4, "texts": [NASTY]}
    points = [[1_000_000, 1_000_000], [1_250_000, 1_750_000], [2_000_000, 1_900_000]]
    job = evaluated(service, "text_regression", {}, points=points, largest_errors=[error])
    values = {"least": 1e6, "greatest": 2e6, "mean": 1_416_667, "deviation": 424_918}
    change(service, job, data={"train": 8, "validation": 2, "values": values})

    visit(f"/jobs/{job}/evaluation")

    expect(page.locator(".mistakes li")).to_have_text(
        f"{SHOWN}Said 1,750,000, 500,000 too highLabelled 1,250,000a"
    )
    plot = page.get_by_role("img", name="3 examples, from 1,000,000 to 2,000,000")
    page.wait_for_function(
        f"(plot) => ({IS_DOT_AT})(plot, [0.25, 0.75])", arg=plot.element_handle()
    )
    assert not plot.evaluate(IS_DOT_AT, [0.75, 0.25])

    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.locator(".stat:visible").last).to_have_text("Greatest2,000,000")
    page.get_by_role("link", name="Use the model").click()
    predict(page, "1234567.8")
    expect(page.locator(".answer")).to_have_text("Value1,234,568")


def test_a_question_about_the_labels_is_answered_in_the_form(service, page, visit):
    job = service.submit()
    error = {"code": "invalid_labels", "message": "Is it several?", "param": "multi_label"}
    service.move(job, "failed")
    change(service, job, error=error)

    visit(f"/new?from={job}")

    expect(page.get_by_label("Multi-label")).to_be_focused()
    page.get_by_label("Multi-label").select_option("true")
    page.get_by_label("Label separator").fill(" ")
    page.get_by_label("Decimal mark").select_option("Comma, as in 1,5")
    page.get_by_text("Table columns").click()
    page.get_by_label("Label", exact=True).fill("bug, late, 4")
    spec = submitted(service, page)
    assert (spec["multi_label"], spec["label_separator"], spec["decimal_mark"]) == (True, " ", ",")
    assert spec["columns"]["label"] == ["bug", "late", 4]
