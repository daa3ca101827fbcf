from dataclasses import replace

from support import plain_log

from whowhen.report.text import attribution_text, blame_summary, log_text
from whowhen.trajectory import Attribution, Label, Step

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
