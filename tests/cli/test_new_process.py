"""What shows only in a process that has yet to import torch. That is slow, so these tests share one."""

import json
import shutil

import pytest
from support import Result, marked_records, python, whowhen, write_rows

END = "--- end of a command ---\n"
CODE = f"""
import json, sys, kernels
from whowhen.cli.app import main

kernels.get_kernel = kernels.kernelize = lambda *_, **__: print("fetched a kernel")
for command in json.loads(sys.argv.pop()):
    try:
        main(*command)
    except SystemExit as stop:
        assert not stop.code
    for stream in (sys.stdout, sys.stderr):
        print(end={END!r}, file=stream, flush=True)
"""


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "few.jsonl", marked_records(3))


@pytest.fixture(scope="module")
def elsewhere(adapter, generator, recipe, data, few):
    """What each command writes in another folder, and with another order of sets."""
    shutil.copytree(adapter, few.with_name("copy"))
    commands = {
        "classifier": ["attribute", data, "--model", "copy", "--json"],
        "generator": ["attribute", few, "--model", generator, "--json"],
        "train": ["train", recipe, "--data", few, "--out", "trained"],
    }
    given = json.dumps(list(commands.values()), default=str)
    own = {"PYTHONHASHSEED": "7", "XDG_CACHE_HOME": str(few.with_name("cache"))}
    done = python("-c", CODE, given, cwd=few.parent, **own).ok()
    parts = zip([*commands, "exit"], done.out.split(END), done.err.split(END), strict=True)
    return {name: Result(0, out, err) for name, out, err in parts}


def test_a_classifier_gives_the_same_scores(elsewhere, adapter, data):
    here = whowhen("attribute", data, "--model", adapter, "--json").rows()
    assert (elsewhere["classifier"].rows(), elsewhere["classifier"].err) == (here, "")


def test_a_generator_gives_the_same_answers(elsewhere, generator, few):
    assert elsewhere["generator"].rows() == whowhen("attribute", few, "--model", generator, "--json").rows()


def test_no_kernel_is_fetched_from_the_hub(elsewhere):
    assert not [name for name, result in elsewhere.items() if "fetched a kernel" in result.out]


def test_no_library_writes_to_standard_output_or_at_the_end(elsewhere):
    assert (elsewhere["train"].out, elsewhere["exit"]) == ("", Result(0, "", ""))
