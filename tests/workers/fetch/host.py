"""A worker's side of fetching, and small files to fetch."""

import io
import tarfile
import zipfile

import pytest

from hubtune.errors import Refusal
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.store.files.artifacts import ArtifactStore
from hubtune.workers.fetch.inputs import fetch_inputs

TABLE = b"text,label\ngood,yes\nbad,no\n"
PHOTOS = {"roses/1.jpg": b"rose", "tulipes é/2.jpg": b"tulip"}
SAVED_MODEL = {"saved_model.pb": b"graph", "variables/variables.index": b"index"}


class Host:
    def __init__(self, folder, **settings):
        self.root = folder / "data"
        self.table = write_file(self.root / "table.csv", TABLE)
        self.saved_model = write_files(self.root / "model", SAVED_MODEL)
        self.settings = Settings(
            home=self.root / "home",
            data_roots=[str(self.root)],
            download_backoff_seconds=0,
            download_tries=3,
            **settings,
        )
        self.artifacts = ArtifactStore(self.settings.artifact_location)

    def set(self, **settings):
        self.settings = self.settings.model_copy(update=settings)

    def fetch(self, *, report=lambda text: None, confined=True, **fields):
        fields = {"model": self.saved_model, "dataset": self.table, **fields}
        spec = JobSpec(**{name: str(uri) for name, uri in fields.items()})
        return fetch_inputs(spec, self.settings, self.artifacts, report, confined=confined)

    def model(self, uri, **options):
        return self.fetch(model=uri, **options).model

    def dataset(self, uri, **options):
        return self.fetch(dataset=uri, **options).dataset

    def error(self, code, *, kind=Refusal, **field):
        """The error of fetching one field, which has to name that field and give a hint."""
        with pytest.raises(kind) as raised:
            self.fetch(**field)
        assert (raised.value.code, [raised.value.param]) == (code, list(field)), raised.value
        assert raised.value.hint
        return str(raised.value)

    def cached_files(self):
        files = self.settings.cache_dir.rglob("*")
        return [path for path in files if path.is_file() and path.suffix != ".lock"]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_files(folder, files):
    for name, content in files.items():
        write_file(folder / name, content)
    return folder


def read_files(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def zip_of(files, compression=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tar_of(files, compression=""):
    """A value is a file's bytes, or a member's type and the target of its link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
