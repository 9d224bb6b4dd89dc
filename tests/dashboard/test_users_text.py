"""Whatever a name, label, file name or log line holds, it stays text."""

import csv

from playwright.sync_api import expect

from tests.dashboard.browser import download
from tests.dashboard.jobs import finished_job

NASTY = '=1+1 <img src=x onerror=alert(1)></td>&amp; ",;=2 \x1b[31m\u202e'
SHOWN = '=1+1 <img src=x onerror=alert(1)></td>&amp; ",;=2 ␛[31m\ufffd'


def test_every_page_shows_it_as_text(service, page, visit):
    classes = [f"{NASTY} label", "__proto__"]
    job = finished_job(service, classes, f"{NASTY} file", name=f"{NASTY} name", tags=[NASTY])
    other = finished_job(service)
    service.log(job, f"{NASTY} line")
    wanted = {
        "/": ["name"],
        f"/jobs/{job}/overview": ["name"],
        f"/jobs/{job}/evaluation": ["label", "file"],
        f"/jobs/{job}/data": ["label", "file"],
        f"/jobs/{job}/logs": ["line"],
        f"/compare?job={job}&job={other}": ["name"],
        f"/new?from={job}": ["name"],
    }
    for path, kinds in wanted.items():
        page.goto("about:blank")
        visit(path)
        for kind in kinds:
            expect(page.get_by_text(f"{SHOWN} {kind}", exact=True).first).to_be_visible()
        assert page.locator("main img").count() == 0
    expect(page.get_by_label("Name", exact=True)).to_have_value(f"{NASTY} name")


def test_no_cell_of_a_csv_is_a_formula(service, page, visit):
    job = finished_job(service, ["-1", "@SUM(A1)"], "\t+cmd|é\nx", name=NASTY)

    def table(tab):
        visit(f"/jobs/{job}/{tab}")
        path = download(page, page.get_by_role("button", name="Download CSV"))
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))[1:]

    assert table("overview") == [
        [job, f"'{SHOWN}", "train", "loss", "1", "2"],
        [job, f"'{SHOWN}", "train", "loss", "2", "1"],
        [job, f"'{SHOWN}", "validation", "accuracy", "2", "0.875"],
    ]
    page.goto("about:blank")
    assert table("evaluation") == [["'\t+cmd|é\nx", "-1", "'@SUM(A1)", "0.75", "'\t+cmd|é\nx"]]


def test_the_content_policy_refuses_markup_from_a_string(page, visit, console):
    visit("/")
    raised = page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    )
    assert raised == "TypeError"
    assert "TrustedHTML" in console.pop()
