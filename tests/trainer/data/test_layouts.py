"""Each way of laying out a folder gives the clean one's examples."""

import pytest

from hubtune.orders import DataLimits

CLASSES = ["car", "plane", "train"]


@pytest.fixture
def photos(write, photo):
    """Writes 7 images for each of 3 classes, and returns them as examples."""

    def run(pattern, first=0):
        examples = []
        for n in range(first, first + 21):
            write(pattern.format(label=CLASSES[n % 3], n=n), photo(n))
            examples.append((photo(n), CLASSES[n % 3]))
        return sorted(examples)

    return run


def rows(first, count=10):
    return "text,label\n" + "".join(f"t {n},{'ab'[n % 2]}\n" for n in range(first, first + count))


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/{n}.PNG",
        "{label}/{n}",
        "a/b/{label}/{n}.jpg",
        "Train/{label}/{n}.jpg",
        "seg_train/seg_train/{label}/{n}.jpg",
    ],
)
def test_class_folders(pattern, photos, prepare, write, photo, tmp_path):
    examples = photos("clean/{label}/{n}.jpg")
    photos(f"other/{pattern}")
    for litter in ["__MACOSX/car/._1.jpg", ".cache/1.jpg", ".DS_Store", "Thumbs.db", "LICENSE.txt"]:
        write(f"other/{litter}", photo(99))
    inner = (tmp_path / "other" / pattern.format(label="car", n=0)).parent
    for litter in ["._0.jpg", "Thumbs.db", ".ipynb_checkpoints/0.jpg"]:
        write(inner / litter, b"litter")
    (tmp_path / "other/LICENSE.txt").write_text("words")

    prepared = prepare(tmp_path / "other", "image")

    assert prepared.examples == examples
    assert prepared.splits == prepare(tmp_path / "clean", "image").splits
    assert (prepared.report.skipped, prepared.warnings) == (0, "")
    assert min(prepared.report.class_counts["validation"].values()) >= 1


@pytest.mark.parametrize("name", ["val", "Valid", "VALIDATION", "validation_set"])
def test_split_folders(name, photos, prepare, tmp_path):
    expected = {
        "train": photos("wrap/train/{label}/{n}.jpg"),
        "validation": photos(f"wrap/{name}/{{label}}/{{n}}.jpg", 21),
        "test": photos("wrap/Test/{label}/{n}.jpg", 42),
    }

    splits = prepare(tmp_path, "image").splits

    assert {split: sorted(examples) for split, examples in splits.items()} == expected


def test_folders_inside_a_class_belong_to_it(photos, prepare, tmp_path):
    photos("{label}s/day{n}/1.jpg")

    assert prepare(tmp_path, "image").report.classes == ["cars", "planes", "trains"]


def test_unlabelled_test_data_is_named_and_left(photos, prepare, write, tmp_path):
    photos("images/train/{label}/{n}.jpg")
    photos("images/test1/{n}.jpg", 21)
    write("texts/train.csv", rows(0))
    write("texts/test.csv", "id,text\n1,one\n2,two\n")

    for prepared in (prepare(tmp_path / "images", "image"), prepare(tmp_path / "texts")):
        assert prepared.report.test == 0
        assert "Not read" in prepared.warnings
        assert "test" in prepared.warnings


@pytest.mark.parametrize(
    "cell", ["images/{n}.jpg", ".\\images\\{n}.jpg", "{n}.jpg", "{n}", "{root}/images/{n}.jpg"]
)
@pytest.mark.parametrize("given", ["set", "set/labels.csv"])
def test_a_table_of_paths(cell, given, photos, prepare, write, tmp_path):
    photos("clean/{label}/{n}.jpg")
    photos("set/images/{n}.jpg")
    lines = [f"{cell.format(n=n, root=tmp_path / 'set')},{CLASSES[n % 3]}" for n in range(21)]
    write("set/labels.csv", "\n".join(["Image,Label", *lines, "gone.jpg,car"]))

    prepared = prepare(tmp_path / given, "image")

    assert prepared.splits == prepare(tmp_path / "clean", "image").splits
    assert prepared.problems == {"labels.csv line 23": "there is no file 'gone.jpg'"}


def test_a_table_outranks_folders_only_if_it_has_labels(photos, prepare, write, tmp_path):
    photos("{label}/{n}.jpg")
    lines = [f"{CLASSES[n % 3]}/{n}.jpg,{'xy'[n % 2]}" for n in range(21)]

    write("list.csv", "\n".join(["file,author", *lines]))
    by_folders = prepare(tmp_path, "image")
    write("list.csv", "\n".join(["file,label", *lines]))

    assert (by_folders.report.classes, by_folders.warnings) == (CLASSES, "Not read: list.csv.")
    assert prepare(tmp_path, "image").report.classes == ["x", "y"]


def test_bad_files_are_skipped_and_named(photos, prepare, refusal, write, photo, tmp_path):
    examples = photos("{label}/{n}.jpg")
    write("car/empty.jpg", b"")
    write("car/cut.jpg", photo(50)[:-300])
    write("car/page.jpg", "<html>")
    write("loose.jpg", photo(51))
    (tmp_path / "car/link.jpg").symlink_to("nowhere")
    (tmp_path / "boat").mkdir()

    error = refusal(tmp_path, "image")
    prepared = prepare(tmp_path, "image", max_skipped_share=0.2)

    assert (error.code, error.param) == ("too_many_skipped", "max_skipped_share")
    assert "5 of 26" in error.message
    assert prepared.examples == examples
    assert set(prepared.problems) == {
        "loose.jpg",
        *(f"car/{name}.jpg" for name in ("empty", "cut", "page", "link")),
    }
    assert "truncated" in prepared.problems["car/cut.jpg"]
    assert "boat is empty" in prepared.warnings


def test_class_folders_of_texts(prepare, refusal, write, tmp_path):
    for n in range(10):
        write(f"set/{'ab'[n % 2]}/{n}.txt", f"\ufefft {n}\r\n")
    write("set/README.txt", "words")

    assert prepare(tmp_path / "set").splits == prepare(write("clean.csv", rows(0))).splits
    write("set/a/old.txt", "ok\nGrüße".encode("cp1252"))
    assert refusal(tmp_path / "set").message == "a/old.txt is not UTF-8 text at line 2."


@pytest.mark.parametrize(
    ("names", "test"),
    [
        (["train.csv", "dev.csv", "test.csv"], 10),
        (["wrap/bank_Train.txt", "wrap/bank_val.txt", "wrap/bank_test.txt"], 10),
        (["train/a.csv", "valid/a.csv", "test/a.csv"], 10),
        (
            [
                "data/train-00000-of-00002.csv",
                "data/validation-0.csv",
                "data/train-00001-of-00002.csv",
            ],
            0,
        ),
    ],
)
def test_a_folder_of_split_files(names, test, prepare, write, tmp_path):
    for at, name in enumerate(names):
        write(name, rows(10 * at))
    write("LICENSE", "words")
    write("README.md", "words")

    prepared = prepare(tmp_path)

    assert (prepared.report.train, prepared.report.test, prepared.warnings) == (20 - test, test, "")
    assert {text for text, _ in prepared.splits["validation"]} == {f"t {n}" for n in range(10, 20)}


@pytest.mark.parametrize("name", ["test.csv", "export", "wrap/data.txt"])
def test_a_folder_of_one_table(name, prepare, write, tmp_path):
    write(name, rows(0))

    assert prepare(tmp_path).report.train == 8


def test_a_given_split_may_have_one_class(photos, prepare, write, photo, tmp_path):
    photos("set/{label}/{n}.jpg")
    write("held/train/1.jpg", photo(30))
    for n in range(10):
        write(f"texts/train/{'ab'[n % 2]}/{n}.txt", f"t {n}")
    write("texts/val/b/1.txt", "one, two")

    images = prepare(tmp_path / "set", "image", validation_dataset=tmp_path / "held")

    assert images.splits["validation"] == [(photo(30), "train")]
    assert prepare(tmp_path / "texts").splits["validation"] == [("one, two", "b")]


def test_unclear_folders_are_refused(photos, refusal, write, tmp_path):
    write("two/a.csv", rows(0))
    write("two/b.csv", rows(10))
    photos("flat/{n}.jpg")
    photos("one/car/{n}.jpg")
    photos("nested/{label}/day{n}/1.jpg")
    photos("unlabelled/train/{n}.jpg")
    photos("unlabelled/test/{n}.jpg")
    (tmp_path / "empty").mkdir()

    assert "or a class beside car, plane" in refusal(tmp_path / "nested", "image").message
    assert "neither class folders" in refusal(tmp_path / "unlabelled", "image").message
    assert "a.csv, b.csv" in refusal(tmp_path / "two").message
    assert "neither class folders" in refusal(tmp_path / "flat", "image").message
    assert "empty" in refusal(tmp_path / "empty").message
    assert refusal(tmp_path / "one", "image").code == "too_few_classes"
    assert refusal(tmp_path / "missing").code == "dataset_not_found"


def test_links_and_paths_stay_inside_the_roots(photos, prepare, refusal, write, photo, tmp_path):
    photos("home/set/{label}/{n}.jpg")
    (tmp_path / "home/set/car/loop").symlink_to("..")
    link = tmp_path / "home/set/car/link.jpg"
    limits = DataLimits(
        readable_roots=[tmp_path / "root", tmp_path / "home"], hidden_roots=[tmp_path / "home"]
    )

    link.symlink_to(write("root/1.jpg", photo(40)))
    assert len(prepare(tmp_path / "home/set", "image", limits).examples) == 22
    for target in (write("outside/1.jpg", photo(41)), write("home/other.jpg", photo(42))):
        link.unlink()
        link.symlink_to(target)
        table = write("home/paths.csv", f"image,label\n{target},a\n")
        assert refusal(tmp_path / "home/set", "image", limits).code == "path_not_allowed"
        assert refusal(table, "image", limits).code == "path_not_allowed"


def test_a_second_copy_of_the_classes_is_no_class(photos, prepare, tmp_path):
    clean = photos("cars/{label}/{n}.jpg")
    photos("cars/cars/{label}/{n}.jpg")
    prepared = prepare(tmp_path, "image")
    assert prepared.examples == clean
    assert "cars/cars" in prepared.warnings


def test_a_wrapper_that_is_taken_for_a_class_is_named(photos, prepare, write, photo, tmp_path):
    photos("data/{label}/{n}.jpg")
    write("samples/1.jpg", photo(99))
    assert "only folders: data." in prepare(tmp_path, "image").warnings


def test_a_table_called_labels_outranks_folders(photo, prepare, write, tmp_path):
    for n in range(12):
        write(f"batch{n % 2}/{n}.jpg", photo(n))
    cells = "".join(f"batch{n % 2}/{n}.jpg,{CLASSES[n % 3]}\n" for n in range(12))
    write("labels.csv", f"file,vehicle\n{cells}")
    assert prepare(tmp_path, "image").report.classes == CLASSES


def test_numbered_files_that_are_read_as_one_are_named(prepare, write, tmp_path):
    write("data_v1.csv", rows(0))
    write("data_v2.csv", rows(0, 12))
    assert "data_v1.csv, data_v2.csv" in prepare(tmp_path).warnings


def test_texts_beside_a_table_are_named_as_not_read(prepare, write, tmp_path):
    write("d/rows.csv", "text,label\n" + "".join(f"t {n},{'ab'[n % 2]}\n" for n in range(20)))
    for name in ("pos/1.txt", "neg/deep/2.txt", "loose.txt", "notes/README.md"):
        write(f"d/{name}", "a text")

    assert "Not read: loose.txt, neg, pos." in prepare(tmp_path / "d").warnings


def test_images_that_no_row_names_are_named_wherever_they_lie(prepare, write, photo, tmp_path):
    rows = "".join(f"images/{n}.jpg,{'ab'[n % 2]}\n" for n in range(10))
    write("d/labels.csv", f"image,label\n{rows}")
    for seed, name in enumerate([*(f"images/{n}" for n in range(10)), "loose", "more/deep/x"]):
        write(f"d/{name}.jpg", photo(seed))

    warnings = prepare(tmp_path / "d", "image").warnings

    assert "no row names them: loose.jpg, more/deep/x.jpg." in warnings


def test_a_read_me_in_a_class_folder_is_no_example(prepare, write, tmp_path):
    for n in range(20):
        write(f"d/{'ab'[n % 2]}/notice_{n}.txt", f"text {n}")
    write("d/a/README.txt", "These are the a's.")

    prepared = prepare(tmp_path / "d")

    assert (len(prepared.examples), [*prepared.problems]) == (20, ["a/README.txt"])
