"""How the workflow is stopped with its jobs: as a process group or, on Windows, as a tree."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil

_WIND_DOWN_SECONDS = 30
_POLL_SECONDS = 0.2


def stop_workflow(workflow: "subprocess.Popen[bytes]") -> None:
    """Interrupt it with its jobs, and kill whatever is left."""
    if not hasattr(os, "killpg"):
        if workflow.poll() is None:
            _kill_tree(workflow.pid)
        return
    with suppress(ProcessLookupError, PermissionError):
        if workflow.poll() is None:
            os.killpg(workflow.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                workflow.wait(_WIND_DOWN_SECONDS)
        os.killpg(workflow.pid, signal.SIGKILL)


def stop_when_ended(launcher: int) -> None:
    """In the workflow: a launcher that is killed outright cannot stop the jobs.

    It is polled, since on Windows a read that waits on standard input hangs each new job.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(launcher)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGINT)
    else:
        _kill_tree(os.getpid())


def _kill_tree(root: int) -> None:
    """No block is harmed: each appears whole or not at all."""
    with suppress(psutil.NoSuchProcess):
        workflow = psutil.Process(root)
        if root != os.getpid():
            # Or it would start other jobs meanwhile.
            workflow.suspend()
        for process in (*workflow.children(recursive=True), workflow):
            with suppress(psutil.Error):
                process.kill()
