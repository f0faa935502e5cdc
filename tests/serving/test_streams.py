"""Lines that arrive on a pipe are grouped under one deadline, as the server's requests are."""

import threading
import time

from kerasmt.cli.streams import as_available


def test_a_steady_trickle_is_answered_while_it_lasts():
    answered = threading.Event()

    def trickle():
        for number in range(1000):
            yield number
            if answered.wait(0.002):
                return

    first = next(as_available(trickle(), 1000))
    answered.set()
    assert first == list(range(len(first)))
    assert len(first) <= 12


def test_what_has_arrived_joins_the_group_even_after_the_deadline(monkeypatch):
    monkeypatch.setattr("kerasmt.cli.streams._PATIENCE", 0)
    groups = as_available(range(1000), 100)
    next(groups)
    time.sleep(0.5)
    assert len(next(groups)) == 100
