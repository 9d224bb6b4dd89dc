"""A real trainer that a test can catch at a chosen step."""

import os
import time
from pathlib import Path

from hubtune.trainer.process import main
from hubtune.trainer.training.loop import Loop
from tests.trainer.in_fork import trainer_with_memory_for


def catchable_trainer(folder, step):
    """It waits after `step` for as long as `folder/hold` exists, with its id in `folder/held`.

    With `folder/rows`, its memory holds only that many examples.
    """
    hold, held, rows = (Path(folder, name) for name in ("hold", "held", "rows"))
    report = Loop._report_progress

    def report_and_wait(self, *arguments, force=False):
        caught = self.state.step == step and hold.exists()
        report(self, *arguments, force=force or caught)
        if caught:
            held.write_text(str(os.getpid()))
        while caught and hold.exists() and not self._channel.stop_requested:
            time.sleep(0.05)

    Loop._report_progress = report_and_wait
    if rows.exists():
        trainer_with_memory_for(int(rows.read_text()))
    main()
