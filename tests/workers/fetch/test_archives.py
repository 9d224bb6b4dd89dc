import gzip
import io
import random
import shutil
import stat
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.errors import Refusal, Unavailable
from hubtune.settings import Settings
from hubtune.workers.fetch import unpacking
from hubtune.workers.fetch.archives import unpack
from hubtune.workers.fetch.progress import Progress
from tests.workers.fetch.host import PHOTOS, TABLE, read_files, tar_of, write_file, zip_of

SYMBOLIC, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE
NOISE = {name: random.Random(name).randbytes(2000) for name in "abc"}
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def saved(host, content, name="upload.csv"):
    return write_file(host.root / name, content)


def without_utf8_flag(files):
    """As macOS writes a zip."""
    stand_ins = {name: "x" * len(name.encode()) for name in files if not name.isascii()}
    packed = zip_of({stand_ins.get(name, name): content for name, content in files.items()})
    for name, stand_in in stand_ins.items():
        packed = packed.replace(stand_in.encode(), name.encode())
    return packed


def zip_link(name, target):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return zip_of({member: target})


FORMS = {
    "zip": zip_of(PHOTOS),
    "zip from macOS": without_utf8_flag(PHOTOS),
    "zip from PowerShell": zip_of({name.replace("/", "\\"): c for name, c in PHOTOS.items()}),
    "tar of .": tar_of({".": (tarfile.DIRTYPE, "")} | {f"./{n}": c for n, c in PHOTOS.items()}),
    **{f"tar {kind}": tar_of(PHOTOS, kind) for kind in ("", "gz", "bz2", "xz")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_files_whatever_its_name(host, form):
    assert read_files(host.dataset(saved(host, FORMS[form]))) == PHOTOS


DATA_FILES = {
    "xlsx": zip_of({"[Content_Types].xml": b"", "xl/workbook.xml": b""}),
    "ods": zip_of({"mimetype": b"", "content.xml": b""}),
    "gzipped table": gzip.compress(TABLE * 100),
    "text that starts as bzip2 does": b"BZh,label\n" * 100,
    "empty": b"",
}


@pytest.mark.parametrize("form", DATA_FILES)
def test_a_data_file_is_left_whole(host, form):
    file = saved(host, DATA_FILES[form], "table.tar.gz")
    assert host.dataset(file) == file


def test_links_inside_the_archive_work(host):
    files = {"b/soft": (SYMBOLIC, "../a/x"), "a/x": b"x", "hard": (HARD, "a/x")}
    folder = host.dataset(saved(host, tar_of(files)))
    assert read_files(folder) == {"a/x": b"x", "b/soft": b"x", "hard": b"x"}


LEAVING = {
    "tar parent": tar_of({"ok": b"", "../escaped": b"x"}),
    "zip parent": zip_of({"a/../../escaped": b"x"}),
    "zip backslash": zip_of({"..\\escaped": b"x"}),
    "link up": tar_of({"a": (SYMBOLIC, "../escaped")}),
    "hard link up": tar_of({"a": (HARD, "../escaped")}),
    "chain": tar_of({"here": (SYMBOLIC, "."), "out": (SYMBOLIC, "here/..")}),
    "zip link": zip_link("a", b"../escaped"),
}


@pytest.mark.parametrize("form", LEAVING)
def test_an_archive_that_leaves_its_folder_is_refused(host, form):
    assert "outside" in host.error("invalid_archive", dataset=saved(host, LEAVING[form]))
    assert host.cached_files() == []


def test_an_absolute_path_is_refused(host, tmp_path):
    host.error("invalid_archive", dataset=saved(host, tar_of({str(tmp_path / "escaped"): b"x"})))
    assert not (tmp_path / "escaped").exists()


names = st.lists(st.sampled_from(["a", "b", ".", ".."]), min_size=1, max_size=3).map("/".join)
members = st.just(b"x") | st.tuples(st.sampled_from([SYMBOLIC, HARD, tarfile.DIRTYPE]), names)


@seeded
@given(st.dictionaries(names, members, min_size=1, max_size=4))
def test_no_mix_of_names_and_links_reaches_outside(files):
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch).resolve()
        archive, folder = write_file(top / "1/2/3/t.tar", tar_of(files)), top / "1/2/3/out"
        try:
            unpack(archive, folder, Settings(), Progress())
        except Refusal:
            pass
        else:
            inside = [path.resolve() for path in folder.rglob("*") if path.exists()]
            assert all(path.is_relative_to(folder) for path in inside)
        shutil.rmtree(folder)
        assert {path.name for path in top.rglob("*")} == {"1", "2", "3", "t.tar"}


@seeded
@given(st.sampled_from(["zip", "gz", "bz2", "xz"]), st.floats(0, 0.999), st.booleans())
def test_damage_is_refused_or_changes_nothing(kind, where, cut):
    packed = bytearray(zip_of(NOISE) if kind == "zip" else tar_of(NOISE, kind))
    position = int(where * len(packed))
    packed[position:] = b"" if cut else bytes([packed[position] ^ 0xFF]) + packed[position + 1 :]
    with tempfile.TemporaryDirectory() as scratch:
        archive, folder = write_file(Path(scratch, "a"), packed), Path(scratch, "out")
        try:
            unpack(archive, folder, Settings(), Progress())
        except Refusal:
            return
        assert read_files(folder) == NOISE


def encrypted():
    packed = bytearray(zip_of({"a": b"x"}))
    packed[packed.index(b"PK\x01\x02") + 8] |= 1
    return bytes(packed)


def long_header():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", pax_headers={"comment": "x" * 2**23}):
        pass
    return packed.getvalue()


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: tar_of(NOISE)[:2560], "cut short"),  # Exactly between two members.
        (lambda: zip_of(NOISE)[:3000], "cut short"),
        (lambda: tar_of(NOISE, "bz2")[:3000], "cut short"),
        (encrypted, "password"),
        (long_header, "a header of"),
        (lambda: zip_of(NOISE, zipfile.ZIP_BZIP2), "Deflate"),
        (lambda: b"7z\xbc\xaf\x27\x1c" + bytes(40), "7-Zip"),
        (lambda: tar_of({"pipe": (tarfile.FIFOTYPE, "")}), "no file, folder or link"),
        (lambda: tar_of({"a": b"", "a/b": b""}), "cannot be created"),
        (lambda: tar_of({"a/" * 2000 + "b": b""}), "nests"),
    ],
)
def test_an_unusable_archive_names_the_cause(host, make, said):
    assert said in host.error("invalid_archive", dataset=saved(host, make()))


@pytest.mark.parametrize("pack", [zip_of, lambda files: tar_of(files, "gz")])
def test_limits(host, pack, monkeypatch):
    host.set(max_archive_files=5, max_unpacked_bytes=2**22)
    many = saved(host, pack({str(number): b"" for number in range(6)}))
    assert "HUBTUNE_MAX_ARCHIVE_FILES" in host.error("limit_exceeded", dataset=many)
    large = saved(host, pack({"a": bytes(2**22), "b": bytes(2**22)}))
    assert "HUBTUNE_MAX_UNPACKED_BYTES" in host.error("limit_exceeded", dataset=large)
    host.set(max_unpacked_bytes=2**40)
    monkeypatch.setattr(unpacking, "RATIO_APPLIES_FROM_BYTES", 2**20)
    assert "HUBTUNE_MAX_UNPACK_RATIO" in host.error("limit_exceeded", dataset=large)
    assert host.cached_files() == []


def test_an_archive_too_large_for_the_disk_is_not_unpacked(host, monkeypatch):
    usage = shutil.disk_usage(host.root)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    archive = saved(host, zip_of(NOISE))
    assert "is full" in host.error("storage_failed", kind=Unavailable, dataset=archive)
