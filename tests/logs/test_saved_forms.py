"""Every sample input reads the same, or is refused alike, however it was saved."""

import gzip
import json
import random
from pathlib import Path

import pytest

from whowhen import read_logs
from whowhen.errors import InputError

HERE = Path(__file__).parent
PRODUCED = ("browser-use.json", "cline-stream.jsonl", "opencode-stream.jsonl", "verifiers-traces.jsonl")
INPUTS = [*sorted((HERE / "inputs" / "readers").iterdir()), *(HERE / "produced" / name for name in PRODUCED)]


def rewritten(path, **style):
    text = path.read_text()
    values = map(json.loads, text.splitlines() if path.suffix == ".jsonl" else [text])
    return "\n".join(json.dumps(value, **style) for value in values).encode()


def forms(path):
    """Each form's name, suffix and bytes."""
    data, rng = path.read_bytes(), random.Random(path.name)
    yield "BOM", "", b"\xef\xbb\xbf" + data
    yield "CRLF", "", data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    if path.suffix in (".json", ".jsonl"):
        yield "indented", "", rewritten(path, indent=rng.choice([1, 4, "\t"]), ensure_ascii=False)
        yield "sorted", "", rewritten(path, sort_keys=True, separators=rng.choice([None, (",", ":")]))
        yield "gzipped", ".gz", gzip.compress(data)


def reading(path, caplog):
    caplog.clear()
    try:
        logs = read_logs(path)
    except InputError as error:
        return str(error).replace(str(path), "")
    # A call's arguments keep the file's order, so a step's letters are compared in any order.
    steps = [
        [(own.agent, own.kind, own.tool, own.failed, sorted(own.content)) for own in log.steps]
        for log in logs
    ]
    facts = [
        (log.id, log.task, log.label, log.succeeded, log.error, log.instructions, log.meta) for log in logs
    ]
    return steps, facts, len(caplog.messages)


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.stem)
def test_saved_another_way(path, tmp_path, caplog):
    expected = reading(path, caplog)
    for name, suffix, data in forms(path):
        (copy := tmp_path / (path.name + suffix)).write_bytes(data)
        assert reading(copy, caplog) == expected, name


def test_a_model_call_without_its_number_is_still_a_turn(tmp_path, read):
    path = HERE / "inputs" / "readers" / "09-one-model-call-a-row.csv"
    (copy := tmp_path / path.name).write_text(path.read_text().replace("run-1,1,", "run-1,,"))
    assert read(copy).steps == read(path).steps
