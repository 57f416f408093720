"""Long calls show a line of progress to someone who is watching, and to nobody else."""

import io
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tiny

import caseback
from caseback.model import progress

TEXTS = ["It is", "Today it is", "Right now it is"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """What a call writes to standard error, if every call counts as long."""
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "tqdm", partial(progress.tqdm, mininterval=0))

    def shown(call, screen=Terminal):
        monkeypatch.setattr(sys, "stderr", screen())
        call(tiny.model("llama"))
        return sys.stderr.getvalue()

    return shown


def score(model):
    return model.score(TEXTS, "Monday")


def test_a_terminal_gets_a_line_that_is_then_wiped(shown):
    written = shown(score)
    assert "3/3" in written and "trials" in written and "\n" not in written
    assert not written.split("\r")[-2].strip()


def test_a_loop_s_line_stands_for_the_runs_in_it(shown):
    written = shown(lambda model: caseback.generate(model, TEXTS, tokens=2))
    assert "3/3" in written and "texts" in written and "tokens" not in written


def test_a_pipe_a_run_and_a_short_call_get_nothing(shown, monkeypatch):
    def in_a_run(model):
        with model.engine.reporting(lambda tokens: None):
            caseback.steer(model, TEXTS, np.ones(32), "Paris", "Tokyo")

    assert shown(score, io.StringIO) == shown(in_a_run) == ""
    monkeypatch.setattr(progress, "DELAY", 3600)
    assert shown(score) == ""


def test_a_notebook_gets_it_on_standard_output(shown, monkeypatch, capsys):
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    assert shown(score, io.StringIO) == "" and "3/3" in capsys.readouterr().out


def test_an_interrupted_loop_does_not_silence_later_calls(shown):
    def interrupted(model):
        loop = model.track(TEXTS, "texts")
        for _ in loop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        shown(interrupted)
    assert "trials" in shown(score) and kept.traceback
