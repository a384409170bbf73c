import os

import psutil
import pytest
from pydantic import ByteSize

from foldry_schemas.problem import ServiceError
from foldry_workers import child
from foldry_workers.child import Limits, StoppedError, run_in_child
from tests.service import all_gone, eventually
from tests.workers import ordeals

LIMITS = Limits(seconds=120, memory=ByteSize(2**28))


def test_progress_and_the_result_come_back_from_another_process():
    steps = []
    assert run_in_child(ordeals.answer, steps.append, LIMITS, lambda: True) != os.getpid()
    assert [step.message for step in steps] == ["Reading"]


@pytest.mark.parametrize(
    ("task", "limits", "code", "hint"),
    [
        (ordeals.refuse, LIMITS, "invalid-model", "Not a model."),
        (ordeals.fail, LIMITS, "internal-error", "FileNotFoundError: No such file. "),
        (ordeals.save_to_a_full_disk, LIMITS, "unavailable", "disk or the file store is full"),
        (ordeals.die, LIMITS, "crashed", "User defined signal 1"),
        (ordeals.hoard, LIMITS, "out-of-memory", "FOLDRY_JOB_MEMORY"),
        (ordeals.hang_with_a_helper, Limits(0.1, LIMITS.memory), "timed-out", "FOLDRY_JOB_SECONDS"),
    ],
)
def test_every_end_is_explained(task, limits, code, hint):
    with pytest.raises(ServiceError, match=hint) as caught:
        run_in_child(task, lambda _: None, limits, lambda: True)
    assert caught.value.code == code


def test_an_answer_counts_though_its_process_is_gone_by_the_next_look(monkeypatch):
    look = child._memory_in_use

    def late_look(pid):
        eventually(lambda: not psutil.pid_exists(pid))
        return look(pid)

    monkeypatch.setattr(child, "_memory_in_use", late_look)
    assert run_in_child(ordeals.answer_slowly, lambda _: None, LIMITS, lambda: True) == "done"


def test_a_task_that_is_no_longer_wanted_is_killed_with_all_that_it_started():
    processes = []

    def note(step):
        processes.append(psutil.Process(int(step.message)))

    with pytest.raises(StoppedError):
        run_in_child(ordeals.hang_with_a_helper, note, LIMITS, lambda: len(processes) < 2)
    eventually(lambda: all_gone(processes))
