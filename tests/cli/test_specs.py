import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hubtune
from hubtune.spec_files import assign, read_spec, searched_values

SPEC = {"model": "m", "name": "007", "tags": ["no"], "hyperparameters": {"learning_rate": 3e-5}}
YAML = "# A job\nmodel: m\nname: 007\ntags: [no]\nhyperparameters:\n  learning_rate: 3e-5\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specs")

    def read_content(content, name="job.yaml"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_spec(str(folder / name))

    return read_content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_and_json_read_as_they_were_meant(read, encoding):
    assert read(YAML.replace("\n", "\r\n").encode(encoding)) == SPEC
    assert read(json.dumps(SPEC, indent="\t").encode(encoding), "job.json") == SPEC


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("gpus: 1\ngpus: 2", "a.yaml", "`gpus` is given twice"),
        ('{"gpus": 1, "gpus": 2}', "a.json", "`gpus` is given twice"),
        ("columns:\n\ttext: a", "a.yaml", "at line 2"),
        ('{"gpus": 1,\n}', "a.json", "line [12]"),
        ("- model", "a.yaml", "should map fields"),
        ("a: &a [*a]", "a.yaml", "recursion"),
        pytest.param(" " * 5_000_000, "a.yaml", "too large", id="large"),
    ],
)
def test_a_bad_file_names_its_fault(read, content, name, cause):
    with pytest.raises(hubtune.Refusal, match=cause):
        read(content, name)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.text(st.characters(codec="utf-8"), min_size=1))
@example("null")
@example("1e3")
def test_any_name_survives_a_file_and_any_text_is_read_or_refused(read, text):
    assert read(yaml.safe_dump({"name": text})) == {"name": text}
    with suppress(hubtune.Refusal):
        assert isinstance(read(text), dict)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("learning-rate=3e-5", {"hyperparameters": {"learning_rate": 3e-5}}),
        ("hyperparameters.fine_tune=False", {"hyperparameters": {"fine_tune": False}}),
        ("class_weight.v1.2=2", {"hyperparameters": {"class_weight": {"v1.2": 2}}}),
        ("columns.label = 0", {"columns": {"label": 0}}),
        ('columns.text=["a","b"]', {"columns": {"text": ["a", "b"]}}),
        ("columns.text=[a,b]", {"columns": {"text": ["a", "b"]}}),
        ("exports=keras, tflite", {"exports": ["keras", "tflite"]}),
        ("validation_dataset=.1", {"validation_dataset": 0.1}),
        ("test_dataset=./a=b.csv", {"test_dataset": "./a=b.csv"}),
        ("name=007", {"name": "007"}),
        ("name=7", {"name": "7"}),
        ("label_separator= ", {"label_separator": " "}),
        ("epochs=", {"hyperparameters": {"epochs": None}}),
    ],
)
def test_set_reads_values_as_people_type_them(assignment, expected):
    spec = {}
    assign(spec, assignment)
    assert spec == expected


def test_a_sweeps_file_has_the_types_of_a_jobs(read):
    job = "job: {model: m, name: 2024, hyperparameters: {learning_rate: 3e-5}}\n"
    search = "search: {model: [1.5, no], learning_rate: {min: 1e-5, max: 1E-3, log: true}}"
    assert read(job + search) == {
        "job": {"model": "m", "name": "2024", "hyperparameters": {"learning_rate": 3e-5}},
        "search": {
            "model": ["1.5", "no"],
            "learning_rate": {"min": 1e-5, "max": 1e-3, "log": True},
        },
    }


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("learning_rate", "1e-5, 3e-5,", [1e-5, 3e-5]),
        ("learning_rate", "[1e-5, .1]", [1e-5, 0.1]),
        ("learning_rate", "1e-5..1e-3:log", {"min": 1e-5, "max": 1e-3, "log": True}),
        ("dropout", "0 .. 0.5", {"min": 0, "max": 0.5, "log": False}),
        ("dropout", "{min: 0, max: 5e-1}", {"min": 0, "max": 0.5}),
        ("fine_tune", "true,False,auto", [True, False, "auto"]),
        ("speedup", "null,2", [None, 2]),
        ("class_weight", '["balanced", {}]', ["balanced", {}]),
        ("model", "../a, 1..2", ["../a", "1..2"]),
    ],
)
def test_search_reads_choices_and_ranges_as_people_type_them(field, text, expected):
    assert searched_values(field, text) == expected


@pytest.mark.parametrize(
    "text", ["0...5", "1..", "1..2:lg", "1..2:", "1..2,log", "0,1..0,5", "1..2..3"]
)
def test_a_range_that_is_not_clear_is_refused(text):
    with pytest.raises(hubtune.Refusal, match=r"MIN\.\.MAX:log") as refused:
        searched_values("hyperparameters.dropout", text)
    assert refused.value.param == "search.hyperparameters.dropout"
