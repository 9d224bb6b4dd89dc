"""Each way of saving a table gives the clean file's examples, in the same splits."""

import csv
import gzip
import io
import json

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hubtune.errors import Refusal

TEXTS = [
    "Where is it?",
    "5, not 6",
    "Grüße 日本",
    'She said "no"',
    "two\nlines",
    "a; b",
    "x\ty",
    "=1+1",
]
LABELS = ["NA", "null", "007", "1"]
ROWS = [(f"{text} {n}", LABELS[(n + at) % 4]) for n in range(3) for at, text in enumerate(TEXTS)]
HEADER = ("text", "label")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
PLAIN = [(f"plain text {n}", "ab"[n % 2]) for n in range(20)]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def as_xlsx(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


CLEAN = as_csv([HEADER, *ROWS])
FORMS = {
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "bars": as_csv([HEADER, *ROWS], delimiter="|"),
    "declared separator": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "all quoted": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "typed with spaces": "".join(
        ", ".join(as_csv([[cell]])[:-1] for cell in row) + "\n" for row in [HEADER, *ROWS]
    ),
    "byte-order mark": "\ufeff" + as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "empty rows": as_csv([(), HEADER, ("", ""), *ROWS[:5], (), (" ",), *ROWS[5:], ("", "")]),
    "title": as_csv([("Tickets, by topic",), (), HEADER, *ROWS]),
    "padded title": as_csv([("Text", ""), ("Exported", "2024"), ("", ""), HEADER, *ROWS]),
    "title and unusual names": as_csv([("Export", ""), ("Anfrage", "Thema"), *ROWS]),
    "no header": as_csv(ROWS),
    "no header, label first": as_csv([row[::-1] for row in ROWS], delimiter="\t"),
    "numbered columns": as_csv([(0, 1), *ROWS]),
    "index column": as_csv([("", *HEADER), *((n, *row) for n, row in enumerate(ROWS))]),
    "index and no header": as_csv([(n, *row) for n, row in enumerate(ROWS)]),
    "R's row names": as_csv([HEADER, *((n, *row) for n, row in enumerate(ROWS, 1))]),
    "spaces and capitals": as_csv([(" Text ", "LABEL "), *ROWS]),
    "separators at the ends": as_csv([(*row, "") for row in [HEADER, *ROWS]]),
    "rows reversed": as_csv([HEADER, *reversed(ROWS)]),
    "JSON Lines": as_lines(RECORDS),
    "JSON Lines from Windows": "\ufeff"
    + as_lines(RECORDS, ensure_ascii=False).replace("\n", "\r\n\r\n"),
    "JSON Lines, gzip": gzip.compress(as_lines(RECORDS).encode()),
    "JSON Lines with a comment": "# exported\n" + as_lines(RECORDS),
    "JSON in a fence": f"```json\n{json.dumps(RECORDS, indent=2)}\n```\n",
    "spaces before unquoted cells": as_csv(
        [
            ("id", " text", " label"),
            *((n, f" {text}", f" {label}") for n, (text, label) in enumerate(ROWS)),
        ]
    ),
    "JSON Lines of lists": as_lines(ROWS),
    "indented records": as_lines(RECORDS, indent=2),
    "JSON": json.dumps(RECORDS),
    "JSON, indented": json.dumps(RECORDS, indent=2),
    "JSON, a record a line": "[" + ",\n".join(map(json.dumps, RECORDS)) + "]",
    "JSON, wrapped": json.dumps({"version": 1, "data": RECORDS}),
    "JSON, by column": json.dumps(
        {key: {n: one[key] for n, one in enumerate(RECORDS)} for key in HEADER}
    ),
    "JSON, lists by column": json.dumps({key: [one[key] for one in RECORDS] for key in HEADER}),
    "JSON, by row": json.dumps(dict(enumerate(RECORDS))),
    "JSON, split": json.dumps({"columns": HEADER, "data": ROWS}),
    "xlsx": as_xlsx(data=[HEADER, *ROWS]),
    "xlsx with notes": as_xlsx(
        notes=[("Read me",)],
        data=[("Title",), (), (None, *HEADER), *((None, *row) for row in ROWS)],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_examples(form, prepare, write):
    prepared = prepare(write("data.bin", FORMS[form]))

    assert prepared.examples == sorted(ROWS)
    assert prepared.splits == prepare(write("clean.csv", CLEAN)).splits
    assert prepared.report.skipped == 0


def test_parquet_gives_the_clean_examples(prepare, write, tmp_path):
    clean = write("clean.csv", CLEAN)
    with duckdb.connect() as database:
        database.read_csv(str(clean), all_varchar=True).write_parquet(str(tmp_path / "p"))

    assert prepare((tmp_path / "p").rename(tmp_path / "data[1]")).splits == prepare(clean).splits


def test_hugging_face_parquet_gives_images_and_class_names(prepare, photo, tmp_path):
    note = json.dumps({"info": {"features": {"label": {"names": ["cat", "dog"]}}}})
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t (image STRUCT(bytes BLOB, path TEXT), label BIGINT)")
        database.executemany(
            "INSERT INTO t VALUES ((?, 'x'), ?)", [(photo(n), n % 2) for n in range(6)]
        )
        database.execute(
            f"COPY t TO '{tmp_path}/t.parquet' (KV_METADATA {{huggingface: '{note}'}})"
        )

    examples = prepare(tmp_path / "t.parquet", "image").examples

    assert examples == sorted((photo(n), ["cat", "dog"][n % 2]) for n in range(6))


@pytest.mark.parametrize("save", [as_csv, as_lines, json.dumps])
def test_fields_of_a_megabyte(save, prepare, write):
    rows = [("long, " * 200_000 + "end", "a"), *PLAIN, ("é" * 2**20, "b")]

    assert prepare(write("data", save([HEADER, *rows]))).examples == sorted(rows)


def test_numbers_stay_as_written(prepare, write):
    lines = "".join(
        f'{{"text": "t{n}", "label": {("1.50", "2", "true")[n % 3]}}}\n' for n in range(9)
    )
    book = openpyxl.load_workbook(
        io.BytesIO(as_xlsx(data=[HEADER, ("a", 7), ("b", 7.0), ("c", 7), ("d", 1)]))
    )
    book["data"]["B4"].number_format = "000"
    book.save(path := write("data.xlsx", b""))

    assert prepare(write("data.jsonl", lines)).report.classes == ["1.50", "2", "true"]
    assert prepare(path).examples == [("a", "7"), ("b", "7"), ("c", "007"), ("d", "1")]


@pytest.mark.parametrize(
    "texts",
    [
        ['"It opens', "between", 'it closes"'],
        ['"Quoted" she said', '"Whole"'],
        ['a 5" nail', '"Whole"'],
        ['"Never closed'],
    ],
)
def test_stray_quotes_in_a_tab_separated_file_are_text(texts, prepare, write):
    rows = [*PLAIN, *((text, "a") for text in texts), ("last", "b")]
    path = write("data.tsv", "".join(f"{text}\t{label}\n" for text, label in [HEADER, *rows]))

    assert prepare(path).examples == sorted(rows)


def test_bad_rows_are_named_by_line_and_cost_only_themselves(prepare, write):
    bad = 'a comma, unquoted,a\n"never closed,b\nno label\n,a\ntext,label\n"Hi" she said,b\n'
    path = write("data.csv", as_csv([HEADER, ("two\nlines", "a")]) + bad + as_csv(PLAIN))

    prepared = prepare(path, max_skipped_share=0.5)

    assert prepared.examples == sorted([("two\nlines", "a"), ('"Hi" she said', "b"), *PLAIN])
    assert list(prepared.problems) == [f"data.csv line {line}" for line in range(4, 9)]
    assert "3 fields" in prepared.problems["data.csv line 4"]


def test_an_extra_field_under_a_padded_header_shifts_no_label(prepare, write):
    rows = [(*row, "") for row in [HEADER, *PLAIN]] + [("one", "two", "a")]

    prepared = prepare(write("data.csv", as_csv(rows)))

    assert (prepared.examples, list(prepared.problems)) == (sorted(PLAIN), ["data.csv line 22"])


def test_bad_json_lines_are_named(prepare, write):
    bad = '{"text": "cut\n5\n{"text": "x", "label": null}\n{"text": "half \\ud83d", "label": "a"}\n'

    prepared = prepare(write("d.jsonl", bad + as_lines(RECORDS)), max_skipped_share=0.2)

    assert list(prepared.problems) == [f"d.jsonl line {line}" for line in (1, 2, 3)]
    assert prepared.examples == sorted([*ROWS, ("half \ufffd", "a")])


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 22), ("utf-16", 1)])
def test_other_encodings_need_the_field(encoding, line, prepare, refusal, write):
    rows = [*PLAIN, ("Grüße", "a")]
    path = write("data.csv", as_csv([HEADER, *rows]).encode(encoding))

    error = refusal(path)

    assert (error.code, error.param) == ("invalid_encoding", "encoding")
    assert f"data.csv is not UTF-8 text at line {line}." == error.message
    assert prepare(path, encoding=encoding).examples == sorted(rows)
    assert refusal(path, encoding="base64").param == "encoding"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"text,label\n", "no rows below its header"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (FORMS["xlsx"][:-200], "damaged"),
        (b"PAR1\x15 and no more", "Parquet"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (b"<!DOCTYPE html><html>", "web page"),
        (FORMS["JSON, indented"].replace('"007"', "oops", 1), "JSON at line 12"),
        (FORMS["JSON"][:-1], "never ends"),
        ("[" * 100_000, "nested too deeply"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_is_no_table_is_refused_by_name(content, cause, refusal, write):
    message = refusal(write("data.csv", content)).message

    assert message.startswith("data.csv")
    assert cause in message


texts = st.text(st.sampled_from("ab ,;\t|\"\n'\\é\0{["), min_size=1, max_size=12).map(
    lambda text: f"x{text}x"
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(texts, max_size=10), st.sampled_from([",", ";", "\t", "lines", "json"]))
def test_any_texts_survive_a_round_trip(prepare, tmp_path_factory, texts, form):
    if form == "\t":  # Quoted lines that each hold a tab are also rows with stray quotes.
        texts = [text for text in texts if not {"\t", "\n"} <= {*text}]
    rows = [*((text, "a") for text in texts), *PLAIN[:4]]
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    saved = {"lines": as_lines(records), "json": json.dumps(records, indent=1)}
    path = tmp_path_factory.getbasetemp() / "round-trip"
    path.write_text(saved.get(form) or as_csv([HEADER, *rows], delimiter=form))

    assert prepare(path).examples == sorted(rows)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.text('ab ,;"\t', min_size=1, max_size=8), max_size=8))
def test_every_line_is_used_or_reported(prepare, tmp_path_factory, starts):
    # No line closes a quote that another opens, so each is one row.
    lines = [f"x{start}x,a" for start in starts if ',"' not in start]
    path = tmp_path_factory.getbasetemp() / "counted"
    path.write_text(as_csv([HEADER, *PLAIN]) + "\n".join(lines))

    prepared = prepare(path, max_skipped_share=1)

    assert len(prepared.examples) + prepared.report.skipped == len(PLAIN) + len(lines)
    assert prepared.report.classes == ["a", "b"]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.sampled_from(sorted(FORMS)), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(prepare, tmp_path_factory, form, where, cut, added):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    at = int(where * len(content))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:at] + added + content[at + cut :])

    try:
        outcome = len(prepare(path).examples) >= len(ROWS) / 2
    except Refusal as error:
        outcome = (
            "damaged" in error.message and bool(error.hint)
        ) or error.code == "too_many_skipped"

    assert outcome


@pytest.mark.parametrize("title", ["Tickets, March 2024\n\n", "By,Sam\nOn,2024\n,\n", "A, b, c\n"])
def test_a_title_of_several_cells_is_not_the_header(title, prepare, write):
    prepared = prepare(write("d.csv", title + as_csv([("Anfrage", "Thema"), *PLAIN])))
    assert prepared.columns == {"text": "Anfrage", "label": "Thema"}
    assert prepared.examples == sorted(PLAIN)


def test_a_first_row_with_too_many_fields_is_not_the_header(prepare, write):
    prepared = prepare(write("d.csv", "oh, dear,a\n" + as_csv(PLAIN)))
    assert prepared.examples == sorted(PLAIN)
    assert list(prepared.problems) == ["d.csv line 1"]


def test_a_header_that_could_be_data_is_shown(prepare, write):
    assert "'message', 'a'" in prepare(write("d.csv", as_csv([("message", "a"), *PLAIN]))).warnings


@pytest.mark.parametrize("between", ["", "one\ta\ntwo\tb\ntoo\tmany\ta\n"])
def test_stray_quotes_from_the_first_line_on_join_no_tab_separated_rows(between, prepare, write):
    content = f'"open\ta\n{between}shut"\tb\n' + as_csv(PLAIN, delimiter="\t")
    prepared = prepare(write("d.tsv", content))
    assert {('"open', "a"), ('shut"', "b")} <= set(prepared.examples)
    assert len(prepared.examples) + prepared.report.skipped == content.count("\n")


QUOTINGS = pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])


@QUOTINGS
def test_a_quoted_text_that_could_be_tab_separated_rows_is_refused(quoting, refusal, write):
    rows = [HEADER, *PLAIN, ("one\ttwo\nthree", "a"), *PLAIN]
    content = as_csv(rows, delimiter="\t", quoting=quoting)
    assert "quotes from line 22 on" in refusal(write("d.tsv", content)).message


def test_a_later_label_does_not_unquote_a_file_that_quotes_other_lines(refusal, write):
    rows = [HEADER, ("one\tb\nthree", "a"), ("Hi,\nbye", "a"), *PLAIN]
    assert "quotes from line 2 on" in refusal(write("d.tsv", as_csv(rows, delimiter="\t"))).message


@QUOTINGS
def test_a_quoted_texts_own_label_does_not_make_its_lines_rows(quoting, prepare, write):
    rows = [*PLAIN, ("x,y\nz,w\nbye", "a")]
    content = as_csv([HEADER, *rows], quoting=quoting)
    assert prepare(write("d.csv", content)).examples == sorted(rows)


def test_two_stray_quotes_join_no_comma_separated_rows(prepare, write):
    prepared = prepare(write("d.csv", as_csv([HEADER, *PLAIN]) + '"open,a\nmore,b\nit is 27",a\n'))
    assert prepared.examples == sorted([*PLAIN, ("more", "b"), ('it is 27"', "a")])
    assert list(prepared.problems) == ["d.csv line 22"]


@pytest.mark.parametrize(
    ("text", "separator"),
    [("Hi Bo,\nwell, no\nbye", ","), ("x,y\nz,w\nbye", ","), ("one, two\n" * 1000 + "end", ";")],
    ids=["a letter", "commas without spaces", "a thousand lines"],
)
def test_a_quoted_text_whose_lines_look_like_rows(text, separator, prepare, write):
    rows = [(text, "a"), *PLAIN]
    content = as_csv([("Anfrage", "Thema"), *rows], delimiter=separator)
    assert prepare(write("d.csv", content)).examples == sorted(rows)
