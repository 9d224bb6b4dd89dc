import io
import re
import tarfile

from playwright.sync_api import expect

from tests.dashboard.browser import drop


def submitted(service, page):
    page.get_by_role("button", name="Start training").click()
    page.wait_for_url(re.compile("#/jobs/"))
    return service.http.get(f"/jobs/{page.url.rpartition('/')[2]}").json()["spec"]


def test_a_folder_arrives_whole_whether_dropped_or_chosen(service, page, visit, tmp_path):
    # A browser lists 100 files at a time, and a plain tar header holds 100 ASCII characters.
    files = {f"roses/{number}.jpg": b"x" * 8 * number for number in range(130)}
    files |= {"チューリップ/é =1.jpg": b"1", f"{'long ' * 30}name/a.jpg": b"2"}
    for name, content in (files | {".env": b"secret", ".git/config": b"secret"}).items():
        (path := tmp_path / "my photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    visit("/new")
    drop(page, page.locator(".drop-zone"), tmp_path / "my photos")
    dropped = submitted(service, page)
    visit("/new")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a folder").press("Enter")
    chooser.value.set_files(tmp_path / "my photos")
    expect(page.get_by_text("132 files")).to_be_visible()

    assert submitted(service, page) == dropped
    assert dropped["model"] == "hf://timm/resnet18.a1_in1k"
    with tarfile.open(fileobj=io.BytesIO(service.uploaded(dropped["dataset"]))) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == files


def test_errors_appear_beside_their_field(service, page, visit, console, tmp_path):
    visit("/new")
    start = page.get_by_role("button", name="Start training")
    dataset, rate = page.get_by_label("Data set"), page.get_by_label("Learning rate")
    start.click()
    expect(dataset).to_have_accessible_description(re.compile("Drop your data here"))

    (large := tmp_path / "large.csv").write_bytes(b"x" * (service.settings.max_upload_bytes + 1))
    drop(page, page.locator(".drop-zone"), large)
    expect(dataset).to_have_accessible_description(re.compile("HUBTUNE_MAX_UPLOAD_BYTES"))

    dataset.fill("/data/tickets.csv")
    page.get_by_text("Training", exact=True).click()
    rate.fill("-1")
    page.get_by_text("Training", exact=True).click()
    start.click()
    expect(rate).to_be_focused()
    expect(rate).to_have_accessible_description(re.compile("greater than 0"))

    rate.fill("3e-4")
    assert submitted(service, page)["hyperparameters"]["learning_rate"] == 0.0003
    console[:] = [line for line in console if not re.search("status of (413|422)", line)]


def test_running_again_changes_only_what_was_changed(service, page, visit):
    job = service.submit(
        name="007",
        gpus=0,
        tags=["a, b", "c"],
        exports=["tflite"],
        validation_dataset=0.25,
        columns={"text": ["2", 3], "label": 0},
        hyperparameters={"fine_tune": False, "class_weight": {"a": 2}, "epochs": 3, "dropout": 0},
    )
    spec = service.http.get(f"/jobs/{job}").json()["spec"]
    visit(f"/jobs/{job}")
    page.get_by_role("link", name="Run again with changes").click()
    page.get_by_label("Epochs", exact=True).fill("5")
    spec["hyperparameters"]["epochs"] = 5
    assert submitted(service, page) == spec
