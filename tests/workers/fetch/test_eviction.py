import os
import subprocess
import sys

from hubtune.workers.fetch.eviction import Evictor, reading
from hubtune.workers.fetch.snapshots import publish_snapshot, restore_snapshot
from tests.workers.fetch.host import write_files

SIZE = 2**20


def cache(host, name, used_at):
    folder = write_files(host.root / name, {"weights": name.encode().ljust(SIZE)})
    digest = publish_snapshot(folder, host.settings, host.artifacts, print)
    os.utime(use(host, digest).parents[1] / "seal", (used_at, used_at))
    return digest


def use(host, digest):
    return restore_snapshot(digest, host.settings, host.artifacts, print)


def left_after(host, room, needed=()):
    Evictor(host.settings.cache_dir, int(room * SIZE)).run(lambda: needed)
    return sorted(p.read_text().strip() for p in host.cached_files() if p.name == "weights")


def test_the_least_recently_used_go_until_the_rest_fit(host):
    digests = [cache(host, name, used_at) for name, used_at in (("a", 30), ("b", 10), ("c", 20))]
    assert left_after(host, 3.5) == ["a", "b", "c"]
    assert left_after(host, 2.5) == ["a", "c"]
    assert left_after(host, 0, needed=digests[2:]) == ["c"]
    assert (use(host, digests[1]) / "weights").stat().st_size == SIZE


def test_what_a_reader_has_used_stays_until_it_is_done(host):
    used, _ = cache(host, "a", 10), cache(host, "b", 20)
    with reading(host.settings.cache_dir):
        folder = use(host, used)
        assert left_after(host, 0) == ["a"]
    os.utime(folder.parents[1] / "seal", (30, 30))
    assert left_after(host, 0) == []


def test_a_reader_that_died_protects_nothing(host):
    cache(host, "a", 20)
    dies = (
        "import os, pathlib, sys; from hubtune.workers.fetch.eviction import reading\n"
        "with reading(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", dies, host.settings.cache_dir], check=True)
    [mark] = host.settings.cache_dir.glob("readers/*")
    os.utime(mark, (10, 10))
    assert left_after(host, 0) == []
