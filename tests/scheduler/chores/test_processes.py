import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from scheduler.chores import sweep_processes
from tests.support.chores import context
from tests.support.jobs import make_job, run_for_real

pytestmark = pytest.mark.django_db(transaction=True)
DAEMON = """
import subprocess
quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(subprocess.Popen(["sleep", "120"], start_new_session=True, **quiet).pid)
"""


@pytest.fixture
def leftover():
    process = psutil.Process(int(run_for_real(make_job("leaky", command=[sys.executable, "-c", DAEMON])).output))
    yield process
    with suppress(psutil.NoSuchProcess):
        process.kill()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_leftover_is_reported_and_then_ended_once_it_is_old_enough(leftover):
    assert sweep_processes(ctx=context(), dry_run=False) is None
    (found,) = sweep_processes(ctx=context(), older_than="0s")["would_end"]
    assert (found["pid"], found["program"], found["job"], alive(leftover)) == (leftover.pid, "sleep", "leaky", True)
    make_job("other")
    assert sweep_processes(ctx=context(), older_than="0s", jobs="other", dry_run=False) is None
    assert sweep_processes(ctx=context(), older_than="0s", dry_run=False) == {"ended": [found]}
    assert not alive(leftover)


def test_a_process_that_is_not_provably_a_leftover_is_not_listed(leftover, monkeypatch):
    differences = {
        "CRONWISE_INSTALLATION": "another",
        "CRONWISE_RUN_ID": "9" * 30,
        "CRONWISE_ATTEMPT": "2",
        "CRONWISE_JOB": "another",
        "CRONWISE_PERIOD": "2020-01-01T00:00:00Z",
    }
    others = [subprocess.Popen(["sleep", "120"], env=leftover.environ() | {k: v}) for k, v in differences.items()]
    try:
        assert [each["pid"] for each in sweep_processes(ctx=context(), older_than="0s")["would_end"]] == [leftover.pid]
        monkeypatch.setenv("CRONWISE_RUN_ID", leftover.environ()["CRONWISE_RUN_ID"])  # that run started this worker
        assert sweep_processes(ctx=context(), older_than="0s") is None
    finally:
        for process in others:
            process.kill()
            process.wait()
