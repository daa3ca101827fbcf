"""`phoenix:PROJECT` and `langfuse:`, through their real clients. With -m slow, on a real Phoenix too."""

import json
import os
import sys
from itertools import count
from types import SimpleNamespace

import pytest
from fake_server import completion, failure, ranking
from fake_tracers import SECRET, FakeLangfuse, FakePhoenix, made_trace
from support import ROOT, new_process, python, read_rows, whowhen, write_rows

from whowhen import find_patterns, read_logs

TALK = ["Refund my crate.", "Which order is it?", "Order 7.", "I refunded order 9."]
JUDGE = ("--model", "openai:m", "--strategy", "ranked")
_projects = count()


class RealPhoenix:
    """A new project on the real server, with the stand-ins' methods."""

    def __init__(self, url):
        from phoenix.client import Client

        self.url, self.client, self.ids = url, Client(base_url=url), []
        self.project = str(next(_projects) + 2030)  # which is no weight
        self.source, self.environment = f"phoenix:{self.project}", {"PHOENIX_ENDPOINT": url}

    def add(self, spans):
        from real_phoenix import load

        load(self.url, self.project, spans)
        self.ids += [span["context"]["span_id"] for span in spans]

    def score(self, level, span, name, value):
        subject = span["attributes"]["session.id"] if level == "session" else span["context"][f"{level}_id"]
        given = {"label": value} if isinstance(value, str) else {"score": float(value)}
        add = getattr(getattr(self.client, f"{level}s"), f"add_{level}_annotation")
        add(**{f"{level}_id": subject}, annotation_name=name, sync=True, **given)

    def answers(self):
        found = self.client.spans.get_span_annotations(span_ids=self.ids, project_identifier=self.project)
        return [
            (own["span_id"], own["result"]["explanation"], own["metadata"])
            for own in found
            if own["identifier"]
        ]


@pytest.fixture(scope="module")
def phoenix_url(tmp_path_factory):
    import real_phoenix

    if not real_phoenix.PROGRAM:
        pytest.skip("WHOWHEN_PHOENIX does not name the program `phoenix`, and it is not on the path")
    with real_phoenix.serving(tmp_path_factory.mktemp("phoenix")) as url:
        yield url


@pytest.fixture(params=["phoenix", "langfuse", pytest.param("real", marks=pytest.mark.slow)])
def tracer(request, no_real_server, monkeypatch):
    if request.param == "real":
        running = RealPhoenix(request.getfixturevalue("phoenix_url"))
    else:
        running = FakePhoenix() if request.param == "phoenix" else FakeLangfuse()
        request.addfinalizer(running.server_close)
        request.addfinalizer(running.shutdown)
    if request.param == "langfuse":
        monkeypatch.setattr("langfuse.api.core.http_client.time", SimpleNamespace(sleep=running.sleep))
    os.environ.update(running.environment)
    return running


def on(*kinds):
    return pytest.mark.parametrize("tracer", kinds, indirect=True)


def trace_of(spans):
    return spans[0]["context"]["trace_id"]


def blaming(server, step, **diagnosis):
    server.reply = lambda _: ranking((step, 0.8), **diagnosis)


def long_trace():
    """It has more spans than a page of either server."""
    spans = made_trace([*TALK[:3], "word " * 60], hours_ago=3)
    idle = {"attributes": {"openinference.span.kind": "CHAIN"}, "name": "idle"}
    ids = ({"trace_id": trace_of(spans), "span_id": f"{trace_of(spans)[-8:]}{n:08x}"} for n in range(100))
    return [*spans[:2], *(spans[1] | idle | {"context": own} for own in ids), spans[2]]


def test_every_page_is_read_as_its_export_is(tracer, tmp_path):
    spans = long_trace() + made_trace(TALK)
    tracer.add(spans)
    exported = whowhen("show", write_rows(tmp_path / "spans.jsonl", spans), "--json").rows()
    result = whowhen("show", tracer.source, "--json")
    assert [len(row["steps"]) for row in exported] == [4, 4]
    assert [(row["id"], row["steps"]) for row in result.rows()] == [
        (row["id"], row["steps"]) for row in exported
    ]
    assert ({row["meta"]["release"] for row in result.rows()}, result.err) == ({"2.0"}, "")


def test_a_run_keeps_its_start_before_the_cut_off(tracer):
    straddling = made_trace(TALK, hours_ago=24 + 1.5 / 60)  # only its last span is recent
    opening = made_trace(TALK[:2], hours_ago=30, session="talk")
    tracer.add(made_trace(["Sort the crates.", "Sorted."], hours_ago=50, session="talk"))
    tracer.add(
        made_trace(TALK, hours_ago=40) + straddling + opening + made_trace(TALK, session="talk", known=2)
    )
    whole = {log.id: log for log in read_logs(tracer.source)}
    recent = read_logs(tracer.source, since="24h")
    assert {log.id for log in recent} == {trace_of(straddling), trace_of(opening)}
    for log in recent:
        assert [(step.content, step.source) for step in log.steps] == [
            (text, step.source) for text, step in zip(TALK, whole[log.id].steps, strict=True)
        ]
    whowhen("show", tracer.source, "--since", "10m").refused("has no traces since")


def test_scores_on_a_whole_run_give_its_outcome(tracer):
    cases = [
        ("trace", 0, "success", True, True),
        ("trace", 0, "passed", 0.0, False),
        ("trace", 0, "correctness", "incorrect", False),
        ("span", 0, "correct", True, True),
        ("session", 0, "resolved", "yes", True),
        ("span", 1, "success", True, None),  # of one model call
        ("span", 0, "whowhen", "failed", None),
        ("trace", 0, "quality", "good", None),
    ]
    traces = [made_trace(TALK, 20 - n, f"{tracer.source}{n}") for n in range(len(cases))]
    shared = [
        made_trace([text, "Done."], hours, f"{tracer.source}all")
        for hours, text in ((3, "Sort."), (2, "Pack."))
    ]
    tracer.add([span for spans in traces + shared for span in spans])
    for spans, (level, place, name, value, _) in zip(traces, cases, strict=True):
        tracer.score(level, spans[place], name, value)
    tracer.score("session", shared[0][0], "success", False)  # it doesn't say which of the two failed
    logs = read_logs(tracer.source)
    assert [log.succeeded for log in logs] == [*(case[-1] for case in cases), None, None]
    assert not any(log.label or "whowhen" in log.meta for log in logs)
    assert read_logs(tracer.source, outcome="quality=good")[len(cases) - 1].succeeded is True


def test_a_rerun_leaves_one_masked_answer_a_run(tracer, server, tmp_path):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    history = [*TALK[:3], f"I refunded order 9 with {token}."]
    first, second = made_trace(history[:2], 2, tracer.source), made_trace(history, 1, tracer.source, known=2)
    tracer.add(first + second)
    tracer.score("span", first[1], "whowhen", "a person's")
    before = whowhen("show", tracer.source, "--json").out

    def answers(*flags):
        cache = tmp_path / str(len(server.requests))
        result = whowhen("attribute", tracer.source, *JUDGE, "--cache", cache, *flags)
        return result, tracer.answers()

    blaming(server, 3, reason="It took the wrong order.")
    assert answers()[1] == []
    for _ in range(2):
        result, ((span, text, details),) = answers("--write-back")
        assert (span, text) == (second[1]["context"]["span_id"], result.ok().out.strip())
    assert "[SECRET_1]" in text and token not in json.dumps([text, details])
    wanted = {"step": 3, "agent": "Clerk", "fault": "wrong_fact", "reason": "It took the wrong order."}
    assert details.items() >= wanted.items() and 0.5 < details["score"] <= 1 and "fix" in details
    assert whowhen("show", tracer.source, "--json").out == before

    blaming(server, 1, reason="Half an emoji: \ud83d")  # in the conversation's other trace
    _, kept = answers("--write-back")
    assert [(span, details["step"]) for span, _, details in kept] == [(first[1]["context"]["span_id"], 1)]
    server.reply = lambda _: completion("I can't say.")
    assert answers("--write-back")[1] == kept
    tracer.score("trace", second[0], "success", True)
    result, left = answers("--write-back")
    assert (left, "Outdated ones removed: 1" in result.ok().err) == ([], True)


@on("phoenix")
def test_other_commands_read_and_never_write(tracer, server, tmp_path):
    tracer.add(spans := made_trace(TALK))
    tracer.score("trace", spans[0], "success", False)
    blaming(server, 3)
    whowhen("label", tracer.source, "--teacher", "openai:m", "--out", labels := tmp_path / "out.jsonl").ok()
    assert read_logs(tracer.source, labels=labels)[0].label.step == 3
    assert len(find_patterns(tracer.source, "evidence")) == 1
    asked = len(tracer.requests)
    for flag in (["--dry-run"], ["--print-prompts"], ["--batch", tmp_path / "batch.jsonl"]):
        whowhen("attribute", tracer.source, *JUDGE, "--write-back", *flag).refused(flag[0], "--write-back")
    assert (len(tracer.requests), {method for method, _ in tracer.requests}) == (asked, {"GET"})


@on("phoenix", "langfuse")
def test_an_outage_while_writing_loses_no_answer_and_no_paid_reply(tracer, server):
    tracer.add(made_trace(TALK))
    blaming(server, 3)
    tracer.fault = lambda method, _: method == "POST" and failure(503)
    result = whowhen("attribute", tracer.source, *JUDGE, "--json", "--write-back")
    assert (result.code, json.loads(result.out)["step"], result.err.count("error: ")) == (2, 3, 1)
    assert "HTTP 503" in result.err and "Not every answer was written" in result.err
    tracer.fault = lambda *_: None
    whowhen("attribute", tracer.source, *JUDGE, "--write-back").ok()
    assert (len(server.requests), len(tracer.answers())) == (1, 1)


@on("phoenix")
def test_a_judge_that_fails_on_one_run_leaves_its_earlier_answer(tracer, server):
    tracer.add(made_trace(TALK))
    blaming(server, 1)
    command = ("attribute", tracer.source, "--model", "evidence", "--write-back", "--judge")
    whowhen(*command, "openai:m").ok()
    (before,) = tracer.answers()
    assert (before[2]["reason"], before[2]["model"]) == ("It guessed.", "evidence + m")
    tracer.add(made_trace(TALK[:2]))
    server.reply = lambda _: completion("Hm.")
    assert "written to phoenix:shop: 1." in whowhen(*command, "openai:other").ok().err
    assert before in tracer.answers() and len(tracer.answers()) == 2


@on("phoenix", "langfuse")
def test_a_reading_that_fails_gives_one_message_and_no_run(tracer, monkeypatch):
    tracer.add(made_trace(TALK))

    def refused(*parts):
        result = whowhen("show", tracer.source, "--no-mask")
        result.refused(*parts)
        assert SECRET[8:] not in result.err and tracer.authorization[8:] not in result.err

    for reply, cause in [
        (failure(500), "out of order"),
        ((200, "<html>"), "127.0.0.1"),
        (failure(403), "the key"),
    ]:
        tracer.fault = lambda _, path, reply=reply: path.endswith(("scores", "annotations")) and reply
        refused(cause, "No run was read")
    address, *_, key = tracer.environment
    for wrong in (f"{SECRET}0", f"{SECRET}\n0", f"{SECRET}é"):
        monkeypatch.setenv(key, wrong)
        refused(key)
    monkeypatch.setenv(key, SECRET)
    for wrong, cause in [
        (f"http://me:{SECRET}@127.0.0.1:0", "can't be reached"),
        ("/nowhere", "no valid address"),
    ]:
        monkeypatch.setenv(address, wrong)
        refused(cause, address)


@on("phoenix", pytest.param("real", marks=pytest.mark.slow))
def test_an_unknown_project_is_refused_with_the_known_ones(tracer):
    tracer.add(made_trace(TALK))
    for name in ("absent", "a/b?c"):
        whowhen("show", f"phoenix:{name}").refused("no such project", tracer.source.partition(":")[2])


@on("phoenix")
def test_an_answer_that_phoenix_would_not_remove_is_reported(tracer, server):
    tracer.add(spans := made_trace(TALK))
    blaming(server, 3)
    whowhen("attribute", tracer.source, *JUDGE, "--write-back").ok()
    tracer.score("trace", spans[0], "success", True)
    tracer.fault = lambda method, _: method == "DELETE" and (204, "")
    whowhen("attribute", tracer.source, *JUDGE, "--write-back").refused("another user")


@on("langfuse")
def test_langfuses_limits_are_waited_for_and_its_rejections_reported(tracer, server):
    tracer.add(made_trace(TALK)[1:])
    tracer.add(made_trace(TALK), environment="langfuse-llm-as-a-judge")
    tracer.per_minute, tracer.page_rows = 2, 2
    result = whowhen("show", "langfuse:", "--json")
    assert ([len(row["steps"]) for row in result.rows()], tracer.clock) == ([4], 120)
    assert "rate limit" in result.err and "may not have ended" in result.err
    blaming(server, 3)
    rejection = {"accepted": 0, "rejected": 1, "errors": [{"message": "Too long"}]}
    tracer.fault = lambda method, _: method == "POST" and (207, rejection)
    result = whowhen("attribute", "langfuse:", *JUDGE, "--write-back")
    assert (result.code, "rejected 1 scores (Too long)" in result.err) == (2, True)
    tracer.fault = lambda *_: (*failure(429), ("Retry-After", 5))
    result = whowhen("show", "langfuse:")
    assert (result.code, result.out, "still over its rate limit" in result.err) == (2, "", True)


def test_bad_arguments_are_refused_before_anything_is_read(monkeypatch):
    for sources in (["missing.json"], ["-"], ["phoenix:shop", "sample"]):
        whowhen("attribute", *sources, "--model", "evidence", "--write-back").refused(
            "--write-back", "tracer"
        )
        whowhen("attribute", *sources, "--model", "evidence", "--since", "1d").refused("--since", sources[-1])
    for time in ("24", "yesterday", "-1h", "9" * 20 + "d"):
        whowhen("show", "phoenix:shop", "--since", time).refused("--since", "24h")
    whowhen("show", "langfuse:shop").refused("the keys choose it")
    whowhen("show", "langfuse:").refused("LANGFUSE_PUBLIC_KEY")
    for kind, module in [("phoenix", "phoenix.client"), ("langfuse", "langfuse.api")]:
        monkeypatch.delitem(sys.modules, f"whowhen.logs.tracers.{kind}")
        monkeypatch.setitem(sys.modules, module, None)
        whowhen("show", f"{kind}:").refused("pip install", kind)


@pytest.mark.slow
@on("phoenix", "langfuse")
def test_a_client_starts_no_tracing_and_connects_only_to_its_server(tracer):
    tracer.add(made_trace(TALK))
    code = f"""
import sys, threading, whowhen
from opentelemetry import trace
ports = set()
sys.addaudithook(lambda event, given: event == "socket.connect" and ports.add(given[1][1]))
whowhen.read_logs({tracer.source!r})
print(ports, threading.active_count(), type(trace.get_tracer_provider()).__name__)
"""
    result = python("-c", code, PHOENIX_CLIENT_HEADERS=f"x-key: {SECRET}").ok()
    assert (result.out, result.err) == (f"{{{tracer.server_port}}} 1 ProxyTracerProvider\n", "")


@pytest.mark.slow
@on("real")
def test_from_a_running_phoenix_to_patterns_and_answers_on_spans(tracer):
    traces = [long_trace(), made_trace(TALK, 2), made_trace(TALK, 1)]
    tracer.add([span for spans in traces for span in spans])
    for spans, succeeded in zip(traces, (False, False, True), strict=True):
        tracer.score("trace", spans[0], "success", succeeded)
    patterns = new_process("patterns", tracer.source, "--model", "evidence", "--json").rows()
    assert sum(len(row["runs"]) for row in patterns) == 2
    for _ in range(2):
        rows = new_process("attribute", tracer.source, "--model", "evidence", "--json", "--write-back").rows()
        assert [row["id"] for row in rows] == [trace_of(spans) for spans in traces[:2]]
        written = sorted((span, details["step"]) for span, _, details in tracer.answers())
        assert written == sorted((row["source"], row["step"]) for row in rows)


@pytest.mark.slow
@on("real")
@pytest.mark.parametrize(
    "name",
    [
        *(f"openinference-{own}" for own in ("agents", "autogen", "langgraph", "smolagents")),
        *("otel-ag2", "otel-strands", "openllmetry-langgraph", "langfuse-langgraph"),
    ],
)
def test_frameworks_traces_read_from_phoenix_as_from_their_files(tracer, name):
    path = ROOT / "tests" / "logs" / "produced" / "traces" / f"{name}.jsonl"
    tracer.add(read_rows(path))
    assert read_logs(tracer.source) == read_logs(path)
