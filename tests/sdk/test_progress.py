import builtins
import sys
from types import SimpleNamespace

from hubtune.sdk.progress import open_bar, transfer_bar

HOSTILE = "<b>[red]\x1b]0;title\x07"


def test_a_log_gets_one_line_for_each_stage(capsys):
    with open_bar() as bar:
        for step in range(100):
            bar.show(f"step {step}", step, 100, stage=step // 50)
    assert capsys.readouterr() == ("", "step 0\nstep 50\n")


def test_a_terminal_gets_a_bar_in_which_text_stays_text(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)
    with transfer_bar(HOSTILE, 2000) as bar:
        bar.advance(1000)
    out, err = capsys.readouterr()
    assert (out, "━" in err, "\x1b]" in err) == ("", True, False)
    assert r"<b>[red]\x1b]0;title\x07: 1.0 kB of 2.0 kB" in err


def test_a_notebook_gets_one_bar_that_is_updated_in_place(monkeypatch):
    shown, updates = [], []

    def display(forms, *, raw, display_id):
        shown.append(forms["text/html"])
        return SimpleNamespace(update=lambda forms, raw: updates.append(forms["text/html"]))

    kernel = type("ZMQInteractiveShell", (), {})()
    monkeypatch.setattr(builtins, "get_ipython", lambda: kernel, raising=False)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with open_bar() as bar:
        bar.show("queued", stage="queued")
        bar.show(HOSTILE, 3, 4, stage="running")
    assert shown == ["<progress></progress> queued"]
    assert updates[-1].startswith('<progress value="3" max="4"></progress> &lt;b&gt;')
