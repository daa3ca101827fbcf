"""Run the command in a process that is killed at a chosen change to its output folder."""

import multiprocessing
import os
import re
import signal
import sys

from support import whowhen

_CONTEXT = multiprocessing.get_context("forkserver")
# Imported once, so that each process starts at once.
_CONTEXT.set_forkserver_preload(
    ["whowhen.eval.protocol", "whowhen.train.generator", "evaluate", "peft.tuners.lora.bnb"]
)
_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree")


def _run(arguments, pattern, skip):
    left = [skip]

    def watch(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and re.search(pattern, f"{event} {details[:2]}"):
            if not left[0]:
                os.kill(os.getpid(), signal.SIGKILL)
            left[0] -= 1

    sys.addaudithook(watch)
    whowhen(*arguments).ok()


def killed(arguments, pattern, skip=0):
    """Kill it just before the change that matches `pattern`, after `skip` that do. False if it ends first."""
    process = _CONTEXT.Process(target=_run, args=(arguments, pattern, skip))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0
