"""A real `transformers serve` on loopback."""

import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from support import free_port


@contextmanager
def serving(model, log):
    """Inside it, `openai:MODEL` is this server."""
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device", "cpu"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            stdout=output,
            stderr=output,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        ) as process,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, log.read_text()
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                except OSError:
                    time.sleep(0.3)
            with patch.dict(os.environ, OPENAI_BASE_URL=f"http://127.0.0.1:{port}/v1"):
                yield
        finally:
            process.kill()
