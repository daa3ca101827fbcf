"""Processes that start at once, because the libraries were imported before they were forked."""

import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "whowhen.cli.app",
        "whowhen.evaluation.rounds",
        "whowhen.training.classifier",
        "whowhen.training.curves",
        "whowhen.training.generator",
        "evaluate",
        "hypothesis.strategies",
        "matplotlib.backends.backend_agg",
        "peft.tuners.lora.bnb",
        "transformers.models.llama.modeling_llama",
    ]
)


def settle(env):
    """What a forked process does first."""
    os.environ.clear()
    os.environ.update(env)
    gc.freeze()  # sweeping the libraries would copy all their memory


def _call(env, function, arguments):
    settle(env)
    return function(*arguments)


def forked(function, *arguments):
    """What `function` returns or raises in a process of its own, with this one's environment.

    It can't be one of a test file, which the process can't import.
    """
    with ProcessPoolExecutor(1, FORKS) as pool:
        return pool.submit(_call, dict(os.environ), function, arguments).result()
