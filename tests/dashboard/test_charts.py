import re

from playwright.sync_api import expect

from hubtune.store import metrics
from hubtune.store.lifecycle.states import add_event
from tests.dashboard.jobs import change, finished_job, running_job


def chart(page, title, state=""):
    return page.get_by_role("group", name=re.compile(f"^{title} by step: {state}"))


def test_a_curve_follows_a_rewind_and_an_api_restart(service, page, visit, console):
    job = running_job(service)
    service.measure(job, "train", "loss", {1: 3.0, 2: 2.0})
    visit(f"/jobs/{job}")
    expect(chart(page, "Loss", "2 points")).to_be_visible()
    service.measure(job, "train", "loss", {3: 1.0})
    expect(chart(page, "Loss", "3 points; train ends at 1$")).to_be_visible()

    with service.changing(job) as (session, row):
        metrics.drop_after(session, row, 1)
        add_event(session, row, "rewind", {"step": 1})
    expect(chart(page, "Loss", "1 point; train ends at 3$")).to_be_visible()
    assert console == []

    service.stop()
    expect(page.get_by_text("The server is not answering.")).to_be_visible()
    service.start()
    service.measure(job, "train", "loss", {2: 0.5})
    expect(chart(page, "Loss", "2 points; train ends at 0.5$")).to_be_visible()
    expect(page.get_by_text("The server is not answering.")).to_be_hidden()
    console[:] = [line for line in console if "net::ERR_" not in line]


def test_the_keyboard_reads_points_within_a_phase(service, page, visit):
    job = running_job(service)
    service.measure(job, "train", "loss", {step: 200 - step for step in range(1, 112)})
    progress = {"phase": "tune", "step": 111, "total_steps": 140, "eta_seconds": 600}
    change(service, job, progress=progress)
    visit(f"/jobs/{job}")
    expect(page.get_by_text("Tuning · epoch 2 of 4 · step 111 of 140")).to_be_visible()
    expect(page.get_by_text("10 min left")).to_be_visible()
    expect(page.get_by_label("Progress")).to_have_attribute("value", "0.275")

    page.get_by_role("button", name="tune").press("Enter")
    loss = chart(page, "Loss")
    loss.press("Home")
    expect(loss.get_by_role("status")).to_have_text(re.compile(r"^Step 101 · tune, epoch 1.*99$"))
    loss.press("ArrowRight")
    expect(loss.get_by_role("status")).to_have_text(re.compile(r"^Step 102 .*98$"))


def test_dragging_fetches_the_points_that_thinning_left_out(service, page, visit):
    job = running_job(service)
    service.measure(job, "train", "loss", {step: 1 / step for step in range(1, 6001)})
    visit(f"/jobs/{job}")
    loss = chart(page, "Loss", r"(1,9\d\d|2,000) points")
    box = loss.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=3)
    page.mouse.up()
    # That quarter has its 1,500 points in place of about 500.
    expect(chart(page, "Loss", r"(2,9|3,0)\d\d points")).to_be_visible()
    chart(page, "Loss").dblclick()
    expect(loss).to_be_visible()


def test_ticked_jobs_share_a_chart_beside_the_settings_that_differ(service, page, visit):
    finished_job(service, name="slow", hyperparameters={"learning_rate": 0.01})
    finished_job(service, name="fast", hyperparameters={"learning_rate": 0.5})
    visit("/")
    for name in ("slow", "fast"):
        page.get_by_label(f"Compare {name}").check()
    page.get_by_role("button", name="Compare 2").click()
    expect(chart(page, "Train loss", "4 points; slow ends at 1, fast ends at 1")).to_be_visible()
    differences = page.locator("section", has_text="Settings that differ").locator("td")
    expect(differences).to_have_text(["learning_rate", "0.01", "0.5"])
    page.get_by_role("button", name="slow").click()
    expect(chart(page, "Train loss", "2 points; fast ends at 1")).to_be_visible()


def test_extreme_values_are_drawn_on_both_scales(service, page, visit):
    job = running_job(service)
    service.measure(job, "train", "loss", {1: 2.0, 2: 0.0, 3: 1e-40, 4: 3e38})
    service.measure(job, "train", "learning_rate", {1: 1e-30, 2: 1e-30})
    service.measure(job, "system", "examples_per_second", {1: 0.0})
    visit(f"/jobs/{job}")
    for _ in ("linear", "logarithmic"):
        chart(page, "Loss").press("End")
        expect(chart(page, "Loss").get_by_role("status")).to_contain_text("3e+38")
        page.get_by_label("Log scale").click()
