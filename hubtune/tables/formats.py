"""Picks a table's reader by its content, whatever the file is called."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hubtune.tables.columnar import read_arrow, read_parquet
from hubtune.tables.delimited import read_delimited
from hubtune.tables.json_records import is_json, read_json
from hubtune.tables.table import Table, TableFile
from hubtune.tables.workbook import read_workbook


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    """Used only to tell tables from the other files in a folder."""
    recognises: Callable[[TableFile], bool]
    read: Callable[[TableFile], Table]


def _starts_with(*marks: bytes) -> Callable[[TableFile], bool]:
    def recognises(file: TableFile) -> bool:
        with file.binary() as content:
            return content.read(16).startswith(marks)

    return recognises


def _refuse(what: str, hint: str) -> Callable[[TableFile], Table]:
    def read(file: TableFile) -> Table:
        raise file.refusal(f"is {what}", hint)

    return read


_IMAGE = _refuse("one image", "Give a folder with a subfolder of images for each class.")
_OLD_EXCEL = _refuse("an old or password-protected workbook", "Save it as plain .xlsx or as CSV.")
_WEB_PAGE = _refuse("a web page, not a table", "Use the link to the raw file.")
_LFS_POINTER = _refuse("a Git LFS pointer, not the data", "Run `git lfs pull`.")

# The first that recognises a file reads it.
FORMATS = (
    Format((".parquet", ".pq"), _starts_with(b"PAR1\x15"), read_parquet),
    Format((".arrow", ".feather"), _starts_with(b"ARROW1\0", b"\xff\xff\xff\xff"), read_arrow),
    Format((".xlsx", ".xlsm", ".ods"), _starts_with(b"PK\3\4"), read_workbook),
    Format((".xls",), _starts_with(b"\xd0\xcf\x11\xe0"), _OLD_EXCEL),
    Format((), _starts_with(b"\xff\xd8\xff", b"\x89PNG"), _IMAGE),
    Format((), _starts_with(b"<!DOCTYPE html", b"<!doctype html"), _WEB_PAGE),
    Format((), _starts_with(b"version https://"), _LFS_POINTER),
    Format((".json", ".jsonl", ".ndjson"), is_json, read_json),
    Format((".csv", ".tsv", ".tab"), lambda _: True, read_delimited),
)


def format_of(file: TableFile) -> Format:
    return next(form for form in FORMATS if form.recognises(file))


def open_table(file: TableFile) -> Table:
    return format_of(file).read(file)


def has_table_suffix(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return any(name.endswith(form.suffixes) for form in FORMATS)
