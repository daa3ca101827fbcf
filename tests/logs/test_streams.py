import io
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from made_logs import ANSWERED, ASKED, CHAT
from support import whowhen

from whowhen import attribute, read_logs

SPLIT = Path(__file__).parent / "inputs" / "faults" / "split-trace"
SPANS = b"".join(path.read_bytes() for path in sorted(SPLIT.iterdir())).decode()
METHOD = ("--model", "py:last_step:last", "--json")


def run(name):
    return json.dumps({"id": name, "messages": CHAT}) + "\n"


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.fixture
def piped(tmp_path, monkeypatch):
    (tmp_path / "last_step.py").write_text("def last(excerpt):\n    return excerpt.end\n")
    monkeypatch.chdir(tmp_path)

    def command(text, *arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(errors="surrogateescape"))))
        return whowhen(*arguments or ("attribute", "-", *METHOD))

    return command


def answered(result):
    return [(row["id"], row["step"]) for row in map(json.loads, result.out.splitlines())]


@pytest.mark.usefixtures("piped")
def test_each_run_is_answered_before_the_next_is_sent():
    command = [sys.executable, "-m", "whowhen", "attribute", "-", *METHOD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        (stuck := threading.Timer(60, process.kill)).start()
        for name in "abc":
            process.stdin.write(run(name))
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["id"] == name
        process.stdin.close()
        assert process.wait() == 0
        stuck.cancel()


@pytest.mark.parametrize(
    "bad", ["oops", run("x")[:30], '{"id":', '{"a": 1}', '{"messages": [', "3", '"\udcff"', "[" * 999]
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_line_costs_only_itself(piped, bad, place):
    good = [run("a"), run("b")]
    result = piped("".join([*good[:place], f"{bad}\n", *good[place:]]))
    assert (result.code, answered(result)) == (2, [("a", 3), ("b", 3)])
    (message,) = result.err.splitlines()
    assert f"line {place + 1}" in message


@pytest.mark.parametrize(
    "text",
    [
        lines(CHAT),
        lines(CHAT, [ASKED, ANSWERED]),
        "\ufeff\r\n" + (run("a") + "\n" + run("b")).replace("\n", "\r\n").rstrip(),
        json.dumps({"messages": CHAT}, indent=2),
        json.dumps([CHAT, CHAT[-1:] * 2], indent=0),
        f"[\n{run('a')},{run('b')}]",
        f"[\n{run('a')}]",
        run("a") + json.dumps({"id": "b", "messages": CHAT}, indent=2),
        run("a").strip() + run("b"),
        lines(*CHAT),
        lines({"id": "a", "task": "Count."}, *CHAT),
        SPANS,
        run("a") + SPANS,
        run("a") + lines(ASKED) + run("b"),
        f'{{"runs": [\n{run("a")}]}}',
        f'{{"runs":\n\n[\n{run("a")},\n{run("b")}]}}',
    ],
    ids=range(16),
)
def test_any_input_gives_the_runs_that_show_and_a_file_give(piped, text):
    shown = piped(text, "show", "-", "--json").rows()
    assert answered(piped(text).ok()) == [(row["id"], len(row["steps"]) - 1) for row in shown]
    Path("saved.jsonl").write_bytes(text.encode())
    saved = whowhen("show", "saved.jsonl", "--json").rows()
    assert [row["steps"] for row in saved] == [row["steps"] for row in shown]


def test_a_label_may_call_a_piped_run_stdin(piped):
    Path("mine.jsonl").write_text(lines({"id": "stdin", "step": 1}))
    (row,) = piped(lines(CHAT), "show", "-", "--json", "--labels", "mine.jsonl").rows()
    assert (row["id"], row["label"]["step"]) == ("stdin:0", 1)


def test_a_stream_loads_the_model_once_and_takes_the_flags(piped, monkeypatch):
    from whowhen.cli import logs as command
    from whowhen.logs import streams

    opened, real = [], command.load
    monkeypatch.setattr(command, "load", lambda *given: opened.append(given) or real(*given))
    monkeypatch.setattr(streams, "_BATCH_BYTES", 1)
    text = run("a") + run("a") + lines({"messages": CHAT, "ok": True})
    flags = ("--agent", "assistant=Clerk", "--outcome", "ok")
    result = piped(text, "attribute", "-", *METHOD, *flags)
    assert [(row["id"], row["agent"]) for row in result.rows()] == [("a", "Clerk"), ("a@stdin:1", "Clerk")]
    assert len(opened) == 1 and result.err.count("no `ok`") == 1 and "marked successful" in result.err


def test_an_answer_carries_its_steps_source(piped):
    assert piped(SPANS).rows()[0]["source"] == "s6" and piped(run("a")).rows()[0]["source"] == "3"
    assert "  Source: s6\n" in piped(SPANS, "attribute", "-", *METHOD[:2]).ok().out
    (log,) = read_logs(SPLIT)
    assert (attribute(log, lambda _: 1).source, attribute(log, lambda _: None).source) == ("s2", None)
