from dataclasses import replace

from support import plain_log

from whowhen.records import Attribution, Label, Step
from whowhen.reports.text import _trust, attribution_text, blame_summary, log_text

CODES = "\x1b[2J\x1b]0;title\x07\x9b\r\u202e\u2066"


def answer(agent, **changes):
    return Attribution(id="log", strategy="all_at_once", agent=agent, step=0 if agent else None, **changes)


def test_the_summary_counts_agents_commonest_first():
    text = blame_summary([answer(agent) for agent in ("Planner", "Coder", None, "coder ", "Coder")])
    assert "in 5 runs" in text
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[4:]] == [
        ["Coder", "3", "60.0%"],
        ["Planner", "1", "20.0%"],
        ["(no answer)", "1", "20.0%"],
    ]


def test_no_field_of_a_log_or_an_answer_can_steer_the_terminal():
    log = plain_log(1, id=CODES, task=CODES, steps=(Step(CODES, CODES, CODES),), label=Label(CODES, 0, CODES))
    found = answer(f"[red]{CODES}", reason=CODES)
    for text in (
        log_text(log),
        attribution_text(log, found),
        attribution_text(log, replace(found, step=None, cause=CODES)),
        blame_summary([found]),
    ):
        assert "x1b" in text
        assert text.replace("\n", "").isprintable()


def test_show_gives_the_runs_facts_and_the_kinds_that_names_dont_tell():
    steps = (
        *(Step("user", "a"), Step("Clerk", "b"), Step("Clerk", "[error] c", "tool count")),
        *(
            Step("Computer_terminal", "exitcode: 1"),
            Step("Ann", "d", kind="user"),
            Step("tool", "e", kind="agent"),
        ),
    )
    text = log_text(plain_log(1, steps=steps, succeeded=False, started="2030-01-02", error=f"Late\n{CODES}"))
    assert "  Started: 2030-01-02\n  Outcome: failed\n  Error: Late " in text and "\x1b" not in text
    assert [line.partition(", ")[2] for line in text.splitlines() if line.startswith("  Step")] == [
        *("user:", "Clerk:", "Clerk (tool count):"),
        *("Computer_terminal [tool, failed]:", "Ann [user]:", "tool [agent]:"),
    ]


def test_the_promise_lists_every_suspect_or_says_that_none_is_ruled_out():
    log = plain_log(60)
    answer = Attribution(id="log", strategy="all_at_once", agent="agent 0", step=0, coverage=0.8)
    assert "48, 49. In 80% of runs" in _trust(log, replace(answer, suspects=tuple(range(50))))[0]
    assert "can't rule out any step" in _trust(log, replace(answer, suspects=tuple(range(60))))[0]
