import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

import jaxmc
from jaxmc.app.jobs import runner, schedule
from jaxmc.app.jobs.schedule import Schedule
from jaxmc.runtime import convoy, isolation, parallel, remote


@pytest.mark.parametrize("timed", [False, True])
def test_short_jobs_share_the_cores_unless_they_have_a_time_limit(timed, monkeypatch):
    monkeypatch.setenv("JAXMC_THREADS", "3")
    names, found = [str(number) for number in range(40)], []

    def work(name, child):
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


def test_children_take_the_small_jobs_and_neither_a_large_job_nor_a_death_costs_a_digit(monkeypatch, tmp_path):
    (config := tmp_path / "sweep.toml").write_text(
        """seed = 1
        job = [
            {task = "count", model = "trees", source = "wheel:{n}", sweep.n = [4, 5, 6, 7, 8, 9, 10, 11, 12, 13]},
            {task = "sample", model = "hypercube", source = 9, n = 64, sweep.steps = [9, 20_000_000, 12]},
        ]"""
    )
    monkeypatch.setattr(runner, "publish", lambda store: [])
    monkeypatch.setattr(runner, "PLOTTED_JOBS", 0)
    for name, value in {"FEWEST_LEFT": 2, "CHILD_SECONDS": 1e-9, "BRIEF_SECONDS": 0}.items():
        monkeypatch.setattr(schedule, name, value)
    finished, children, turn_in = {}, [], remote.turn_in

    def watched(child, work, interval):
        children.append(child)
        if child.calls == 1 and work.args[0].verb == "count":
            child.process.kill()
        turn = turn_in(child, work, interval)
        finished[work.args[0].options.get("steps")] = turn.snapshots is None
        return turn

    def results(threads):
        monkeypatch.setenv("JAXMC_THREADS", threads)
        jaxmc.run(config, out=tmp_path / threads)
        return [row | {"seconds": 0} for row in jaxmc.load(tmp_path / threads)]

    monkeypatch.setattr(remote, "turn_in", watched)
    alone = results("1")
    assert not children and all(row["converged"] for row in alone)
    assert results("2") == alone
    assert finished == {None: True, 9: True, 20_000_000: False, 12: True}
    assert len(set(children)) == 2 and not any(child.process for child in children)


def test_what_a_child_prints_is_not_taken_for_its_answer():
    with closing(isolation.Child()) as child:
        assert [child.run(partial(os.write, 1, b"noise")), child.run(partial(abs, -3))] == [5, 3]
