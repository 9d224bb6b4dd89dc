"""The fenced blocks of the README and the manual."""

from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.docs.not_run import NOT_RUN

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


class Sample(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def runs(self):
        excused = any(page == self.page and words in self.code for page, words in NOT_RUN)
        return self.language in ("python", "sh") and not excused


SAMPLES = [
    Sample(page, token.map[0] + 1, token.info.strip(), token.content)
    for page, path in PAGES.items()
    for token in MarkdownIt().parse(path.read_text())
    if token.type in ("fence", "code_block")
]


def samples_in(*languages):
    return [sample for sample in SAMPLES if sample.language in languages]
