"""Sharing the cores among callers."""

import threading
import time

import pytest

from halluguard import Guard
from halluguard.models.sessions import Cores


def test_a_lone_input_does_not_wait_behind_a_long_batch(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    cores, order, began, go = Cores(), [], threading.Event(), threading.Event()

    def work(item):
        began.set()
        go.wait()
        order.append(item)
        return item

    batch = threading.Thread(target=cores.each, args=(work, range(100), lambda _: 0))
    lone = threading.Thread(target=cores.each, args=(work, ["lone"], len))
    batch.start()
    began.wait()
    lone.start()
    while cores.uncontested or cores._pool._work_queue.qsize() < 2:
        time.sleep(0.001)
    go.set()
    batch.join()
    lone.join()
    assert (len(order), cores.uncontested) == (101, True)
    assert order.index("lone") <= 2


def test_results_keep_their_order_and_an_error_is_raised():
    assert Cores().each(str.upper, ["a", "ccc", "bb"], len) == ["A", "CCC", "BB"]
    with pytest.raises(ZeroDivisionError):
        Cores().each(lambda n: 1 / n, range(20), abs)


@pytest.mark.model
def test_a_sentence_gets_the_same_risk_alone_as_in_a_batch():
    guard, answer, source = Guard(), "Tea is sold here. Jam is sold too.", "We sell tea."
    stream = guard.stream(answer, context=source)
    list(stream)
    risks = [sentence.risk for sentence in guard.check(answer, context=source).sentences]
    assert [sentence.risk for sentence in stream.report.sentences] == pytest.approx(risks, abs=1e-4)
