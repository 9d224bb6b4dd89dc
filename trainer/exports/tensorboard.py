"""`tensorboard.tar.gz`: every metric point, as one TensorBoard run for each split."""

import time
from contextlib import ExitStack
from pathlib import Path

import tensorflow as tf

from ..training.history import History


def write_events(history: History, folder: Path) -> None:
    now = time.time()
    with ExitStack() as stack:
        writers = {}
        for split, name, points in history:
            if split not in writers:
                (folder / split).mkdir(parents=True)
                path = folder / split / f"events.out.tfevents.{now:.0f}.hubtune"
                writers[split] = stack.enter_context(tf.io.TFRecordWriter(str(path)))
                start = tf.compat.v1.Event(wall_time=now, file_version="brain.Event:2")
                writers[split].write(start.SerializeToString())
            for step, value, moment in points.tolist():
                event = tf.compat.v1.Event(wall_time=moment, step=int(step))
                event.summary.value.add(tag=name, simple_value=value)
                writers[split].write(event.SerializeToString())
