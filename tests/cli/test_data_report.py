"""What `hubtune submit --check` and `hubtune show` print."""

from datetime import UTC, datetime

from hubtune.cli.job_text import print_job
from hubtune.reports import DataReport, Problem, Result
from hubtune.sdk.job_facts import facts
from hubtune.views import JobView
from tests.support.scripted_trainer import PLAN


def printed(capsys, more=(), **spec):
    data = DataReport(
        train=1_203,
        validation=300,
        skipped=120,
        classes=["cash", "cash "],
        class_counts={
            "train": {"cash": 1_200, "cash ": 3},
            "validation": {"cash": 300, "cash ": 0},
        },
        truncated_share=0.021,
        windows=2_400,
        mended=7,
        problems=[Problem(item=f"d.csv line {n}", reason="it is empty") for n in range(100)],
        **dict(more),
    )
    now = datetime.now(UTC)
    spec |= {"model": "m", "dataset": "d"}
    print_job(
        JobView(
            id="j",
            state="succeeded",
            spec=spec,
            owner="o",
            created_at=now,
            updated_at=now,
            data=data,
        )
    )
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_a_check_prints_the_whole_report(capsys):
    lines = printed(capsys, validate_only=True)
    assert lines[-3:] == ["CLASS TRAIN VALIDATION", "cash 1,200 300", "'cash ' 3 not scored"]
    assert "Truncated 2.1% of the texts" in lines
    assert {"Windows 2,400 to train on", "Mended 7 with offsets that were slightly off"} <= {*lines}
    assert "Skipped d.csv line 99: it is empty" in lines
    assert "Skipped and 20 more" in lines


def test_a_check_prints_the_spread_of_numbers_and_marks_trained_tokens(capsys):
    values = {"least": -0.5, "greatest": 2_500_000, "mean": 1234.5678, "deviation": 20}
    example = [{"text": "user\x1b\nbot ", "is_trained": False}, {"text": "Hi", "is_trained": True}]
    lines = printed(capsys, {"values": values, "example": example}, validate_only=True)
    assert "Values -0.5 to 2500000, mean 1234.57, standard deviation 20" in lines
    assert lines[-2:] == ["| user\\x1b", "| bot [[Hi]]"]


def test_a_training_job_prints_its_start(capsys):
    assert printed(capsys)[-2:] == ["Skipped d.csv line 9: it is empty", "Skipped and 110 more"]


def test_a_result_says_how_far_to_trust_it():
    sure = {"threshold": 0.9, "answered": 0.82, "right": 0.99}
    none = {"threshold": 0.99, "answered": 0, "right": None}
    result = Result(
        metrics={"accuracy": 0.875},
        intervals={"accuracy": (0.8, 0.92)},
        confidence={"calibration_error": 0.01, "coverage": [sure, none]},
        suspect_labels=1200,
        best_step=1,
    )
    times = dict.fromkeys(["created_at", "updated_at"], datetime.now(UTC))
    about = {"id": "j", "state": "succeeded", "spec": {"model": "m", "dataset": "d"}, "owner": "o"}
    assert facts(JobView(**about, **times, resolved=PLAN, result=result))[-3:] == [
        ("95% interval", "validation accuracy 0.8 to 0.92"),
        (
            "At 0.9 or more",
            "82.0% of the validation examples are answered, and 99.0% of those are right",
        ),
        ("Suspect labels", "1,200, in the artifact suspect_labels.csv"),
    ]
