"""What must hold after the chaos run. Each check returns its complaints."""

from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
from sqlalchemy import select

from hubtune.store.end_reasons import EndReason
from hubtune.store.sql.sweep_tables import Sweep, Trial
from hubtune.store.sql.tables import Allocation, Artifact, Event, Job, Member, Metric, Work

_ON_DEVICES = (Work.TRAIN, Work.SCORE)


def _events(session, job):
    return session.scalars(select(Event).where(Event.job_id == job.id).order_by(Event.id))


def succeeded_once(session, expected):
    jobs = session.scalars(select(Job).filter_by(sweep_id=None)).all()
    found = [] if len(jobs) == expected else [f"{expected} jobs were sent, and {len(jobs)} exist."]
    for job in jobs:
        told = sum(
            e.type == "state" and e.data["state"] == "succeeded" for e in _events(session, job)
        )
        ends = [attempt.end_reason for attempt in job.attempts if attempt.work is job.work]
        if (job.state, told, ends.count(EndReason.SUCCEEDED)) != ("succeeded", 1, 1):
            found.append(
                f"Job {job.id} is {job.state} ({job.error or job.waiting}), with {told} events of "
                f"success, after attempts that ended {[*map(str, ends)]}."
            )
    return found


def same_winner(session, expected):
    """They have one spec, so no kill may change which trial wins."""
    sweeps = session.scalars(select(Sweep)).all()
    found = [f"Sweep {x.id} is {x.state} ({x.error})." for x in sweeps if x.state != "succeeded"]
    winners = session.scalars(select(Trial.number).join(Sweep, Sweep.best_job_id == Trial.job_id))
    if (numbers := Counter(winners)).total() != expected or len(numbers) > 1:
        found.append(f"{expected} sweeps were sent, and their winners are {dict(numbers)}.")
    return found


def rows_once(session, store, rows):
    found = []
    for each in session.scalars(select(Artifact).filter_by(name="predictions.csv")):
        _, *lines = (store / each.key).read_text().splitlines()
        if not len(lines) == len({line.split(",")[0] for line in lines}) == rows:
            found.append(f"Batch {each.job_id} has {len(lines)} rows, and not each of {rows} once.")
    return found


def _let_go_at(member):
    return (member.rank == 0 and member.attempt.freed_at) or member.released_at


def booked_once(session):
    """By the rows: a device's members follow each other, and the last has let go."""
    uses = defaultdict(list)
    for member in session.scalars(select(Member)):
        for device in member.devices:
            uses[f"{member.worker}/{device}"].append(member)
    found = [f"{a.worker}/{a.device} is still booked." for a in session.scalars(select(Allocation))]
    for device, members in uses.items():
        members.sort(key=lambda member: member.attempt.created_at)
        found += [
            f"{device} was booked for {later.id} before {earlier.id} let go."
            for earlier, later in pairwise(members)
            if not (let_go := _let_go_at(earlier)) or let_go > later.attempt.created_at
        ]
    return found


def held_once(session, sightings):
    """By the processes: no trainer started while another on one of its devices was alive."""
    members = [m for m in session.scalars(select(Member)) if m.attempt.work in _ON_DEVICES]
    devices = defaultdict(set, {m.id: {f"{m.worker}/{d}" for d in m.devices} for m in members})
    starts = Counter(member for member, _ in sightings)
    found = [
        f"Member {member} had {count} trainers." for member, count in starts.items() if count > 1
    ]
    found += [
        f"The trainer of member {member.id} succeeded unseen."
        for member in members
        if member.attempt.end_reason is EndReason.SUCCEEDED and not starts[member.id]
    ]
    return found + [
        f"The trainers of {member} and {other} were both on {', '.join(sorted(shared))}."
        for member, others in sightings
        for other in others
        if (shared := devices[member] & devices[other])
    ]


def steps_once(session, steps):
    """The table's key forbids a double, so the stream that a client follows is replayed too."""
    found = []
    for job in session.scalars(select(Job).filter_by(sweep_id=None, parent_id=None)).all():
        loss = select(Metric.step).filter_by(job_id=job.id, split="train", name="loss")
        streamed = []
        for event in _events(session, job):
            if event.type == "rewind":
                streamed = [step for step in streamed if step <= event.data["step"]]
            elif event.type == "metrics":
                points = event.data["points"]
                streamed += [
                    p["step"] for p in points if (p["split"], p["name"]) == ("train", "loss")
                ]
        expected = Counter(range(1, steps + 1))
        for where, seen in (
            ("table", Counter(session.scalars(loss))),
            ("stream", Counter(streamed)),
        ):
            if seen != expected:
                found.append(
                    f"The {where} of job {job.id} lacks steps {sorted(expected - seen)}, "
                    f"and has {sorted(seen - expected)} too often."
                )
    return found


def none_left(folder):
    """All that the run starts, and all that those start, works under `folder`."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(f"Process {process.pid} is left: {' '.join(process.cmdline())}")
    return found
