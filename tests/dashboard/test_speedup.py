"""A job that cuts its model to a speed target."""

import re

from playwright.sync_api import expect

from hubtune.architecture import Architecture
from tests.dashboard.jobs import PHASES, change, finished_job, running_job
from tests.support.scripted_trainer import PLAN

CUTTING = {
    "speedup": 2,
    "latency": {"batch_size": 32, "fixed_milliseconds": 1.5, "branches": []},
    "phases": [
        *PHASES,
        {"name": "search", "first_step": 141, "last_step": 160, "epochs": 2},
        {"name": "recover", "first_step": 161, "last_step": 200, "epochs": 4},
    ],
}
ARCHITECTURE = Architecture(
    branches=[
        {"block": block, "units": units, "total": total, "kept": kept}
        for block, widths in enumerate([(3, 1536), (0, 0)])
        for units, total, kept in zip(("heads", "neurons"), (12, 1536), widths, strict=True)
    ],
    batch_size=32,
    before={"milliseconds": 42, "parameters": 2000, "metrics": {"accuracy": 0.9}},
    after={"milliseconds": 20, "parameters": 1500, "metrics": {"accuracy": 0.875}},
    speedup=2.1,
)


def test_the_phases_show_and_then_what_was_kept(service, page, visit):
    job = running_job(service, hyperparameters={"speedup": 2})
    service.measure(job, "train", "loss", {150: 2.0, 170: 1.0})
    progress = {"phase": "search", "step": 155, "total_steps": 200}
    change(service, job, resolved=PLAN | CUTTING, progress=progress)
    page.set_viewport_size({"width": 360, "height": 700})
    visit(f"/jobs/{job}")
    expect(page.get_by_text("Searching for what to cut · epoch 2 of 2")).to_be_visible()
    expect(page.get_by_label("Progress")).to_have_attribute("value", "0.75")
    page.get_by_role("button", name="recover").click()
    loss = page.get_by_role("group", name="Loss by step")
    loss.press("Home")
    expect(loss.get_by_role("status")).to_contain_text("Step 170 · recover, epoch 1")

    result = {"metrics": {"loss": 0.25}, "best_step": 170}
    change(service, job, result=result | {"architecture": ARCHITECTURE.model_dump()})

    expect(
        page.get_by_text("answers 2.1\u00d7 as fast, where 2\u00d7 was asked for")
    ).to_be_visible()
    expect(page.locator("tbody tr")).to_have_text(
        [
            "Latency42 ms20 ms2.1\u00d7 as fast",
            "Parameters2,0001,50025% fewer",
            "Accuracyvalidation90%87.5%\u22122.5 points",
        ]
    )
    expect(page.locator(".blocks li")).to_have_text(
        [
            "Block 13 of 12 heads1,536 of 1,536 neurons",
            "Block 2removed0 of 12 heads0 of 1,536 neurons",
        ]
    )
    expect(page.get_by_label("Share of heads kept").first).to_have_attribute("value", "0.25")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Details").click()
    expect(page.locator("dt", has_text=re.compile("speedup|latency"))).to_have_text(["speedup"])


def test_the_form_offers_speedup_unless_the_task_has_no_use_for_it(service, page, visit):
    speedup = page.get_by_label("Speedup", exact=True)
    for settings in (["epochs", "speedup"], ["epochs"]):
        job = finished_job(service, hyperparameters={"epochs": 3})
        declaration = PLAN["declaration"] | {"settings": settings}
        change(service, job, resolved=PLAN | {"declaration": declaration})
        page.goto("about:blank")
        visit(f"/new?from={job}")
        expect(page.get_by_label("Epochs", exact=True)).to_be_visible()
        expect(speedup).to_be_visible(visible="speedup" in settings)

    page.get_by_label("Model", exact=True).fill("hf://another/model")
    expect(speedup).to_be_visible()
