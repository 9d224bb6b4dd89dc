"""Sweeps from the form to their end, through a real API and worker, with the scripted trainer."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import sign_in
from tests.dashboard.sweeps import RATE
from tests.support.cluster import TOKEN, running_cluster, scripted_spec


@pytest.fixture(scope="module")
def cluster(request, browser):
    with running_cluster(request, "embedded") as running:
        yield running


def fill_in(cluster, page, script):
    spec = scripted_spec(cluster.folder / "data", script)
    sign_in(page, cluster.url, TOKEN)
    page.goto(f"{cluster.url}/#/sweeps")
    page.get_by_role("link", name="New sweep").click()
    page.get_by_label("Data set").fill(spec["dataset"])
    page.get_by_label("Model", exact=True).fill(spec["model"])


def add(page, setting):
    page.get_by_label("Settings to search").select_option(setting)
    page.get_by_role("button", name="Add", exact=True).click()


def start(cluster, page):
    page.get_by_role("button", name="Start sweep").click()
    page.wait_for_url(re.compile("#/sweeps/"))
    return cluster.get(page.url.partition("#")[2])


def press(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).press("Enter")


def test_a_search_is_put_right_won_and_trained_again(cluster, page, console):
    fill_in(cluster, page, {})
    add(page, "Learning rate")
    page.get_by_label("Choices for Learning rate").fill("1e-4, .001, 0.5, 2")
    add(page, "Dropout")
    page.get_by_label("How to search Dropout").select_option("Log range")
    page.get_by_label("Lowest Dropout").fill("0")
    page.get_by_label("Highest Dropout").fill("0.3")
    press(page, "Start sweep")
    dropout = page.get_by_role("group", name="Search over Dropout")
    expect(dropout).to_have_accessible_description(re.compile("must be above 0"))
    press(page, "Remove Dropout")
    page.get_by_text("Training", exact=True).click()
    page.get_by_label("Epochs", exact=True).fill("0")
    press(page, "Start sweep")
    expect(page.get_by_label("Epochs", exact=True)).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Epochs", exact=True).fill("3")
    page.get_by_label("Seed", exact=True).fill("7")
    console[:] = [line for line in console if "status of 422" not in line]

    sweep = start(cluster, page)

    assert sweep["search"] == {RATE: [1e-4, 1e-3, 0.5, 2]}
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    expect(page.locator(".trials .badge")).to_have_text(["Winner", "Finalist", "Pruned", "Failed"])
    expect(page.locator(".winner dd")).to_have_text("0.001")
    expect(page.locator(".lead")).to_contain_text("A clear lead of Trial 1 over Trial 0")

    for number in (0, 1):
        page.get_by_label(f"Compare Trial {number}").check()
    press(page, "Compare 2")
    left_out = page.get_by_text("Trial 0 ended without a model, so it is left out.")
    left_out.get_by_role("link").click()
    expect(page.get_by_text("but another won")).to_be_visible()
    expect(page.locator(".heading .actions > *")).to_have_text(["Run again with changes"])
    page.get_by_role("link", name="Use the model").click()
    expect(page.get_by_text("Its sweep did not export this trial.")).to_be_visible()
    page.get_by_role("link", name="Go to its sweep").click()

    page.get_by_role("link", name="Train again with these").click()
    expect(page.get_by_label("Learning rate", exact=True)).to_have_value("0.001")
    page.get_by_label("Seed", exact=True).fill("8")
    press(page, "Start training")
    page.wait_for_url(re.compile("#/jobs/"))
    job = cluster.get(page.url.partition("#")[2])
    assert (job["sweep_id"], job["spec"]["split_seed"]) == (None, 7)
    assert job["spec"]["hyperparameters"]["epochs"] == 3
    page.close()


def test_the_tasks_own_space_is_cancelled_repeated_and_deleted(cluster, page):
    fill_in(cluster, page, {"hold_at": 1})
    page.get_by_label("Trials", exact=True).fill("2")
    sweep = start(cluster, page)
    assert (sweep["spec"]["search"], sweep["planned_trials"]) == (None, 2)
    expect(page.get_by_text("2 trials · 2 running")).to_be_visible()
    expect(page.locator("th", has_text="Learning rate")).to_be_visible()

    page.get_by_role("link", name="Trial 1", exact=True).click()
    expect(page.locator(".heading .actions > *")).to_have_text(["Cancel", "Run again with changes"])
    page.go_back()
    expect(page.locator(".trials")).to_be_visible()
    press(page, "Cancel", "Cancel sweep")
    expect(page.locator(".badge")).to_have_text(["Cancelled"] * 3)

    page.get_by_role("link", name="Search again with changes").click()
    expect(page.get_by_label("Trials", exact=True)).to_have_value("2")
    assert start(cluster, page)["spec"] == sweep["spec"]

    page.goto(f"{cluster.url}/#/sweeps/{sweep['id']}")
    press(page, "Delete", "Delete sweep")
    expect(page.get_by_role("heading", name="Sweeps")).to_be_visible()
    assert cluster.http.get(f"/sweeps/{sweep['id']}").status_code == 404
    page.close()
