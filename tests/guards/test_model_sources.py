import pytest

from hubtune.guards.model_sources import is_allowed

SOURCES = ["hf://timm", "hf://org/one", "https://hub.test/google/", "https://own.test", "job://"]


@pytest.mark.parametrize(
    "handle",
    [
        *("hf://timm/resnet18", "hf://org/one", "hf://org/one@v2", "job://abc"),
        *("https://hub.test/google/m/5?format=x", "https://me:pw@own.test/m.tar.gz"),
    ],
)
def test_a_listed_source_is_allowed(handle):
    assert is_allowed(handle, SOURCES)


@pytest.mark.parametrize(
    "handle",
    [
        *("hf://timm-too/x", "hf://org/one-more", "hf://timm/../other/x", "upload://a/b", "/m"),
        *("https://hub.test/google/%2e%2e/other", "https://own.test.other.test/m"),
        *("https://own.test@other.test/m", "https://other.test?@own.test/m"),
        *("https://other.test:x/@own.test/m", "https://other.test#@own.test/m", "a_preset"),
    ],
)
def test_a_look_alike_is_not(handle):
    assert not is_allowed(handle, SOURCES)
    assert is_allowed(handle, [])


def test_a_folder_counts_after_links(tmp_path):
    (models := tmp_path / "models").mkdir()
    (models / "link").symlink_to(tmp_path)
    assert is_allowed((models / "one").as_uri(), [str(models)])
    assert not is_allowed(str(models / "link"), [str(models)])
