"""Two CPU ranks on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support import ROOT, Result, free_port


@contextmanager
def launched(launcher, *arguments, **env):
    """`launcher` is the name of one in train/, or a script for torchrun."""
    port = str(free_port())
    if isinstance(launcher, Path):
        command = [
            "torchrun",
            "--nproc_per_node",
            2,
            "--master_addr",
            "127.0.0.1",
            "--master_port",
            port,
            launcher,
        ]
    else:
        command = [ROOT / "train" / f"{launcher}.sh"]
    own = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # for ninja too
        "RANKS": "2",
        "PORT": port,
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    with psutil.Popen(
        list(map(str, [*command, *arguments])),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | own | {name: str(value) for name, value in env.items()},
    ) as process:
        try:
            yield process
        finally:
            ranks = process.children(recursive=True) if process.poll() is None else []
            for own_process in [*ranks, process]:
                with suppress(psutil.NoSuchProcess):
                    own_process.send_signal(signal.SIGKILL)
            psutil.wait_procs(ranks, timeout=10)  # they hold the folder's lock until they are gone


def launch(launcher, *arguments, **env):
    with launched(launcher, *arguments, **env) as process:
        out, err = process.communicate(timeout=600)  # ranks that fall out of step wait for ever
    return Result(process.returncode, out, err)
