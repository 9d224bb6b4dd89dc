import csv
import gzip
import io
import sys
from pathlib import Path

import duckdb
import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hubtune
from hubtune.scoring.items import AskedFile
from hubtune.tables.table import TableFile

TEXTS = ["Where is it?", 'It says "no", café']
CSV = 'id,text,day\n1,Where is it?,Mon\n2,"It says ""no"", café",Tue\n'
RECORDS = ['{"id": 1, "text": "Where is it?"}', '{"text": "It says \\"no\\", café", "id": 2}']
FORMS = {
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "title.csv": "Text,,\n\n" + CSV + ",,\n",
    "trailing-separator.csv": CSV.replace("Mon", "Mon,").replace("Tue", "Tue,"),
    "semicolons.csv": 'sep=;\nid; Text \n1;Where is it?\n2;"It says ""no"", café"\n',
    "spaces.csv": 'id, text\n1, Where is it?\n2, "It says ""no"", café"\n',
    "one-column.csv": 'text\nWhere is it?\nIt says "no", café\n',
    "pandas.csv": ',text\n0,Where is it?\n1,"It says ""no"", café"\n',
    "tabs.tsv": 'id\ttext\n1\tWhere is it?\n2\tIt says "no", café\n',
    "packed.csv.gz": CSV,
    "lines.jsonl": "\n\n".join(RECORDS),
    "lines.json": "\n".join(RECORDS),
    "list.json": f"[\n{RECORDS[0]},\n{RECORDS[1]}\n]",
    "list.jsonl": f"[\n{RECORDS[0]},\n{RECORDS[1]}\n]",
    "wrapped.json": f'{{"data": [{RECORDS[0]}, {RECORDS[1]}]}}',
}


def write(path, content):
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def open_with(path, encoding):
    return AskedFile(TableFile(path, str(path), encoding), Path).open_with([["text"]])


def read(path, encoding="utf-8"):
    table, [wanted] = open_with(path, encoding)
    return [row.fault or row.cells[wanted].strip() for row in table.rows()]


@pytest.mark.parametrize("name", FORMS)
def test_a_table_as_people_save_it_gives_the_same_texts(tmp_path, name):
    assert read(write(tmp_path / name, FORMS[name])) == TEXTS


def test_a_workbook_gives_the_sheet_that_has_the_column(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on this file"])
    sheet = book.create_sheet()
    for row in (["Tickets"], [], ["id", "Text"], *enumerate(TEXTS)):
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert read(path) == TEXTS
    assert "not 'Sheet'" in open_with(path, "utf-8")[0].warnings[0]


def test_parquet_is_read(tmp_path):
    with duckdb.connect() as database:
        query = "SELECT now() AS day, unnest(?) AS text"
        database.sql(query, params=[TEXTS]).write_parquet(str(tmp_path / "a[1].parquet"))
    assert read(tmp_path / "a[1].parquet") == TEXTS


def test_a_bad_row_costs_only_itself(tmp_path):
    rows = read(write(tmp_path / "a.csv", 'id,text\n1,"open\n2,a,b\n3,fine\n4,too\n'))
    assert [row[:19] for row in rows] == [
        "its quotes do not p",
        "it has 3 fields whe",
        "fine",
        "too",
    ]
    rows = read(write(tmp_path / "a.jsonl", "\n".join([RECORDS[0], "{", RECORDS[1]])))
    assert (rows[::2], rows[1][:20]) == (TEXTS, "it is not valid JSON")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV.encode("cp1252"), "not utf-8 text at line 3.*--encoding"),
        ("a.csv", "id,body\n1,a\n", "starts with 'id', 'body'.*--column"),
        ("a.csv", "", "has no rows"),
        ("a.json", '[{"text"]', "is not valid JSON"),
        ("a.tsv", 'id\ttext\n0\tfine\n1\t"a\nb\tc"\n', "quotes from line 3 on"),
        ("a.xlsx", b"PK\3\4", "not an .xlsx workbook"),
        ("a.parquet", b"PAR1\x15", "cannot be read as Parquet"),
        ("a.arrow", b"\xff\xff\xff\xff\x10", "cannot be read as Arrow"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, name, content, cause):
    with pytest.raises(hubtune.Refusal, match=cause):
        read(write(tmp_path / name, content))


def test_another_encoding_is_read_when_named(tmp_path):
    assert read(write(tmp_path / "a.csv", CSV.encode("utf-16")), "utf-16") == TEXTS


def test_a_texts_own_two_quotes_are_no_repeated_label(tmp_path):
    assert read(write(tmp_path / "a.csv", 'id;text\n0;"\n;a\n;"\n')) == [";a\n;"]


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(hubtune.Refusal, match="pip install openpyxl"):
        read(write(tmp_path / "a.xlsx", b"PK\3\4"))


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.text('ab ,;|\t"\n'), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, texts, separator):
    # Such a text can look like whole rows between two stray quotes.
    fewest = 1 if separator == "\t" else 2
    assume(all(min(text.count(separator), text.count("\n")) < fewest for text in texts))
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    path = write(tmp_path_factory.getbasetemp() / "written.csv", content.getvalue())
    assert read(path) == [text.strip() for text in texts]
