import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxmc.app.jobs.schedule import Schedule
from jaxmc.runtime import convoy, parallel


@pytest.mark.parametrize("timed", [False, True])
def test_short_jobs_share_the_cores_unless_they_have_a_time_limit(timed, monkeypatch):
    monkeypatch.setenv("JAXMC_THREADS", "3")
    names, found = [str(number) for number in range(40)], []

    def work(name):
        time.sleep(0.005)
        return name, threading.get_ident(), parallel._threads()

    Schedule(
        dict.fromkeys(names), timed, lambda name: name != "30", work, lambda _, outcome: found.append(outcome())
    ).run()
    done, threads, shares = zip(*found, strict=True)
    assert sorted(done, key=int) == [name for name in names if name != "30"]
    assert (len(set(threads)) == 1, min(shares), shares[0]) == (timed, 3 if timed else 1, 3)


@pytest.mark.parametrize("failure", [None, MemoryError, ValueError])
def test_calls_that_wait_for_another_are_made_together_and_each_gets_its_own_result(failure):
    queue, groups = convoy.Queue(seats=3), []

    def alone(number):
        while number == 0 and len(queue.riders) < 5:
            time.sleep(0.001)
        return [-number]

    def together(numbers):
        groups.append(len(numbers))
        if failure and len(groups) == 1:
            raise failure
        return [[-number] for number in numbers]

    with ThreadPoolExecutor(6) as pool:
        rides = [pool.submit(queue.ride, 0, alone, together)]
        while not queue.busy:
            time.sleep(0.001)
        rides += [pool.submit(queue.ride, number, alone, together) for number in range(1, 6)]
    assert all(ride.exception() or ride.result() == [-number] for number, ride in enumerate(rides))
    assert sum(ride.exception() is not None for ride in rides) == (failure is ValueError)
    assert groups == ([3] if failure is MemoryError else [3, 2])
