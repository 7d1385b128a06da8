"""Steps come out as they would one after another, whichever ends first."""

import random
import threading
import time

import pytest

from kerneldiff.engine.scheduling.steps import Headway, Step, Waiting, at_least, run_steps


def outcomes(seed, threads):
    """Each step does something only if enough of some earlier ones did."""
    plan, delays, steps, done = random.Random(seed), random.Random(threads), [], set()

    def did(number):
        steps[number].require()
        return number in done

    def add(number):
        read = plan.sample(range(number), min(number, plan.randrange(5)))
        enough, delay = plan.randrange(3), delays.random() ** 4 / 200

        def chore():
            time.sleep(delay)
            done.add(number)

        steps.append(Step(lambda: None if at_least(enough, did, read) and number % 3 else chore))

    for number in range(40):
        add(number)
    run_steps(steps, threads, lambda: False)
    assert {step.headway for step in steps} == {Headway.DONE}
    return done


@pytest.mark.parametrize("seed", range(12))
def test_any_number_of_threads_decides_alike(seed):
    alone = outcomes(seed, 1)
    assert 0 < len(alone) < 40
    assert outcomes(seed, 3) == outcomes(seed, 9) == alone


@pytest.mark.parametrize(
    ("count", "items", "answer"),
    [(1, "?y", True), (2, "?y", None), (2, "?nn", False), (0, "?", True), (1, "n?", None)],
)
def test_an_unknown_item_is_waited_for_only_if_it_matters(count, items, answer):
    def holds(item):
        if item == "?":
            raise Waiting([])
        return item == "y"

    if answer is None:
        with pytest.raises(Waiting):
            at_least(count, holds, items)
    else:
        assert at_least(count, holds, items) is answer


def test_a_step_that_waits_leaves_its_thread_to_a_later_one():
    freed, order = threading.Event(), []
    slow = Step(lambda: lambda: order.append(("slow", freed.wait(20))))
    reader = Step(lambda: slow.require() or (lambda: order.append("reader")))
    run_steps([slow, reader, Step(lambda: freed.set)], 2, lambda: False)
    assert order == [("slow", True), "reader"]


def test_a_failure_ends_the_steps_that_wait_for_it():
    failing = Step(lambda: lambda: time.sleep(0.05) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_steps([failing, Step(failing.require)], 2, lambda: False)
