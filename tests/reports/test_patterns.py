import random
from dataclasses import replace

import pytest

from whowhen import Attribution, Evidence, InputError, Label, Step, Trajectory
from whowhen.reports.patterns import Count, group_failures
from whowhen.reports.patterns.changes import changes
from whowhen.reports.patterns.values import values_of

PLAIN = (Step("Planner", "Look the order up first."), Step("Clerk", "The parcel has left the depot."))


def run(name, steps=PLAIN, label=None, **more):
    return Trajectory(id=str(name), task_id="task", task="Help.", steps=tuple(steps), label=label, **more)


def answer(log, step, **more):
    agent = None if step is None else log.steps[step].agent
    return {log.id: Attribution(id=log.id, strategy="all_at_once", agent=agent, step=step, **more)}


def called(tool, result, text=""):
    return [Step("Clerk", f"{text}\n{tool}({{}})"), Step("Clerk", result, f"tool {tool}")]


def grouped(logs, answers, by=None, newest=None):
    return group_failures(logs, answers, by and values_of(logs, by, newest)).patterns


def only(log, answers=None):
    (pattern,) = grouped([log], answers or {})
    return pattern


def test_a_label_outranks_an_answer_and_a_persons_comes_first():
    logs = [
        run("a", label=Label("Planner", 0, by="model:m", fault="bad_plan", candidates=((0, 0.3),))),
        run("b"),
        run("c", label=Label("Planner", 0, by="model:m", fault="bad_plan", candidates=((0, 0.6),))),
        run("d", label=Label("PLANNER", 0, fault="bad_plan")),
    ]
    answers = answer(logs[1], 0, fault="bad_plan", scores=(0.9, 0.1)) | answer(logs[3], 1, scores=(0, 1))
    (pattern,) = grouped(logs, answers)
    assert (pattern.agent, pattern.runs, pattern.uncertain) == ("Planner", ("a", "b", "c", "d"), ("a",))
    assert [(own.id, own.decided_by, own.score) for own in pattern.examples] == [
        ("d", "person", None),
        ("c", "model_label", 0.6),
        ("b", "answer", 0.9),
    ]


@pytest.mark.parametrize(
    ("fields", "uncertain"),
    [
        ({"scores": (0.6, 0.4)}, False),
        ({"candidates": ((0, 0.7),)}, False),
        ({"scores": (0.4, 0.3)}, True),
        ({}, True),
        ({"scores": (0.9, 0.1), "unfamiliar": True}, True),
        ({"scores": (0.9, 0.1), "unfamiliar": True, "evidence": ()}, False),
    ],
)
def test_an_answer_is_uncertain_without_a_high_and_calibrated_score(fields, uncertain):
    assert only(log := run("a"), answer(log, 0, **fields)).examples[0].uncertain is uncertain


def test_a_label_that_names_only_the_agent_takes_the_models_best_step_of_that_agent():
    log = run("a", [*PLAIN, *called("refund", "Error: no")], blamed="Clerk")
    pattern = only(log, answer(log, 0, scores=(0.6, 0.1, 0.3, 0), fault="bad_plan", reason="A bad plan."))
    assert (pattern.agent, pattern.tool, pattern.fault) == ("Clerk", "refund", "bad_tool_call")
    assert (pattern.examples[0].step, pattern.examples[0].reason, pattern.uncertain) == (2, None, ("a",))
    assert (only(log).agent, only(log).examples[0].step) == ("Clerk", None)


def test_a_judges_fault_counts_only_for_the_step_that_it_chose():
    log = run("a")
    assert only(log, answer(log, 1, fault="bad_plan", judge_step=1)).fault == "bad_plan"
    assert only(log, answer(log, 1, fault="bad_plan", judge_step=0)).fault == "other"


@pytest.mark.parametrize(
    ("steps", "step", "tool", "fault"),
    [
        (called("refund", "Error: too much"), 0, "refund", "bad_tool_call"),
        (called("refund", "Error: the gateway timed out"), 0, "refund", "tool_failure"),
        (called("refund", "Error: too much"), 1, "refund", "tool_failure"),
        ([*called("find", "an order"), Step("Clerk", "Error: no", "tool pay")], 0, "pay", "bad_tool_call"),
        (
            [*called("pay", "Error: no"), Step("Clerk", "The payment went through fine.")],
            2,
            None,
            "misread_result",
        ),
        ([Step("Coder", "```py\nprint(x)\n```"), Step("terminal", "exitcode: 1")], 0, "terminal", "bad_code"),
        ([Step("Clerk", "I am unable to reach that order record.")], 0, None, "stopped_early"),
        ([Step("Clerk", "The price is 450.")], 0, None, "wrong_fact"),
        ([*PLAIN, Step("user", "Cancel the other one.")], 2, None, "user_error"),
        (PLAIN, 1, None, "other"),
    ],
)
def test_the_tool_and_the_kind_come_from_the_step(steps, step, tool, fault):
    pattern = only(run("a", steps, Label(steps[step].agent, step)))
    assert (pattern.tool, pattern.fault, pattern.examples[0].fault_inferred) == (tool, fault, True)


def test_of_a_models_evidence_only_what_raised_the_step_gives_the_kind():
    log = run("a", [Step("Clerk", "I cannot check, but the price is 450.")])
    for signal, fault in [("unsupported_value", "wrong_fact"), ("early", "other")]:
        assert only(log, answer(log, 0, evidence=(Evidence(0, signal, "Because.", 1),))).fault == fault


def test_a_description_says_when_its_kind_is_a_guess():
    steps = [Step("Clerk", "The price is 450.")]
    assert only(run("a", steps, Label("Clerk", 0))).description.startswith("Clerk apparently stated")
    assert only(run("a", steps, Label("Clerk", 0, fault="Wrong fact"))).description.startswith("Clerk stated")


def test_runs_without_an_answer_share_a_pattern_and_successful_ones_have_none():
    logs = [
        run("a", succeeded=False),
        run("b", succeeded=False),
        run("c", succeeded=True, label=Label("Clerk", 1)),
    ]
    (pattern,) = grouped(logs, answer(logs[0], None, cause="it timed out"))
    assert (pattern.agent, pattern.fault, pattern.share) == (None, "other", 1)
    assert pattern.runs == pattern.uncertain == ("a", "b")
    assert pattern.examples[0].reason == "it timed out"


def test_a_run_that_ended_before_any_agent_spoke_is_not_blamed_on_the_user():
    log = run("a", [Step("user", "Refund my order.")], error="HTTP 529")
    pattern = only(log, answer(log, 0, scores=(1,)))
    assert (pattern.agent, pattern.fault, pattern.uncertain) == (None, "other", ("a",))
    assert pattern.examples[0].reason == "no agent took a turn"
    assert only(log, answer(log, 0, fault="user_error")).fault == "user_error"


def test_a_reworded_error_is_the_same_pattern_and_no_rise():
    errors = {"1.0": "amount exceeds captured payment", "1.1": "currency code lacks support"}
    logs = [
        run(
            f"{release}-{n}",
            called("refund", f"Error: {error}"),
            Label("Clerk", 0),
            meta={"release": release},
        )
        for release, error in errors.items()
        for n in range(30)
    ]
    logs += [run(release, succeeded=True, meta={"release": release}) for release in errors]
    (pattern,) = grouped(logs, {}, "release")
    assert (len(pattern.runs), pattern.changed) == (60, False)


def table(values, by="release", starts=None, **more):
    logs = [run(n, meta={} if own is None else {"Release": own}) for n, own in enumerate(values)]
    logs = [replace(log, started=start) for log, start in zip(logs, starts, strict=True)] if starts else logs
    return [(value, own.total) for value, own in grouped(logs, {}, by, **more)[0].by.items()]


def test_values_are_in_natural_order_however_they_are_written():
    assert table(["1.10", 1.9, "v1.10-rc1", 2, "2", 2.0, " 1.9", "1.1", None, ""]) == [
        *(("1.1", 1), ("1.9", 2), ("v1.10-rc1", 1), ("1.10", 1), ("2", 3))
    ]
    assert table([True, "True", False], "meta.release") == [("false", 1), ("True", 2)]
    assert table(["v1.9", "1.9", "1.9", "V1.10"], newest="1.10") == [("1.9", 3), ("V1.10", 1)]
    assert table(["new", "old"], newest="NEW") == [("old", 1), ("new", 1)]


def test_start_times_order_the_values_unless_their_runs_ran_side_by_side():
    starts = [f"2027-01-0{day}" for day in range(1, 9)]
    assert [value for value, _ in table("ffffaaaa", starts=starts)] == ["f", "a"]
    assert [value for value, _ in table("fafafafa", starts=starts)] == ["a", "f"]


def test_days_are_in_utc():
    starts = ["2027-01-01T23:30:00-05:00", "2027-01-02T08:00:00+09:00", "2027-01-02T00:10:00", None]
    assert table([None] * 4, "day", starts) == [("2027-01-01", 1), ("2027-01-02", 2)]


def test_an_unknown_key_or_value_is_refused_with_those_that_exist():
    with pytest.raises(InputError, match=r"--by build: no run has this key\. Pass one of: Release, day\."):
        table(["1"], "build", ["2027-01-01"])
    with pytest.raises(InputError, match="no run says when it started"):
        table(["1"], "day")
    with pytest.raises(InputError, match=r"--newest 3: .* 1, 2\."):
        table(["1", "2"], newest="3")


def change(counts, totals=None, others=()):
    totals = totals or [200] * len(counts)
    tables = [dict(zip("abcdefgh", map(Count, own, totals), strict=False)) for own in (counts, *others)]
    return changes(tables)[0]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([4, 40], ("rise", "b", True)),
        ([40, 4], ("fall", "b", True)),
        ([4, 40, 4], ("fall", "c", True)),
        ([4, 120, 60], ("rise", "bc", True)),
        ([60, 60, 4, 40], ("rise", "d", True)),
        ([4, 4, 40, 42], ("rise", "cd", True)),
        ([4, 5, 50, 4, 5, 4], ("rise", "c", False)),
        ([50, 50, 0, 50, 50, 50], ("rise", "def", True)),
        ([10, 14, 9], None),
    ],
)
def test_the_latest_change_is_named(counts, expected):
    found = change(counts)
    assert (found and (found.direction, "".join(found.values), found.current)) == expected


@pytest.mark.parametrize(
    ("counts", "totals", "rising"),
    [
        ([4, 60, 0], [300, 300, 6], True),
        ([60, 4, 60, 0], [300, 300, 300, 6], True),
        ([4, 60, 0, 0, 0], [300, 300, 2, 3, 2], True),
        ([4, 60, 55, 1], [300, 300, 300, 100], False),
        ([4, 60, 55, 0, 1, 0], [300, 300, 300, 30, 30, 30], False),
    ],
)
def test_a_rise_lasts_until_enough_runs_show_that_it_is_over(counts, totals, rising):
    found = change(counts, totals)
    assert (found.rising, found.too_few) == (rising, rising)


def newest_of(names, key="release", starts=None):
    logs = [run(n, meta={key: name}, started=starts and starts[n]) for n, name in enumerate(names)]
    values = values_of(logs, key)
    return None if values.order == "none" else list(values.totals)[-1]


@pytest.mark.parametrize(
    "names",
    [
        ("1.10", "1.9"),
        ("1.3.10", "1.2.15"),
        ("v2.0.0", "2.0.0-rc2"),
        ("1.10+a1", "1.9-hotfix"),
        ("build-100", "build-099"),
        ("24.10", "22.04"),
        ("2026-03-02", "2026-02-28"),
        ("20260302", "20260228"),
        ("2026-W10", "2026-W9"),
    ],
)
def test_versions_and_dates_that_begin_with_the_year_have_an_order(names):
    assert newest_of(names) == names[0]


@pytest.mark.parametrize(
    "names",
    [
        ("3e12345", "1e54321"),
        ("a123456", "a654321"),
        ("main", "release-2"),
        ("old", "new"),
        ("28.02.2026", "02.03.2026"),
        ("28.11.25", "10.12.25"),
        ("12.2025", "1.2026"),
        ("28-02-2026", "02-03-2026"),
        ("28022026", "02032026"),
        ("12/28/2025", "01/02/2026"),
        ("28 Feb", "2 Mar"),
        ("Feb 28", "Mar 2"),
        ("1.4-before", "1.4-after"),
    ],
)
def test_other_names_have_no_order(names):
    assert newest_of(names) is None


def test_a_hash_of_digits_has_no_order_nor_has_a_version_that_ran_out_of_turn():
    assert newest_of(["9876543", "1234567"], "commit") is None
    assert newest_of(["1.10", "1.9"], starts=["2027-01-01", "2027-01-02"]) is None


def test_two_values_get_fishers_p_times_the_patterns_that_could_stand_out():
    from scipy.stats import fisher_exact

    p = 2 * fisher_exact([[18, 182], [5, 195]], alternative="greater").pvalue
    assert change([5, 18]).p == pytest.approx(p)
    assert change([5, 18], others=[[10, 10]] + [[1, 0]] * 50).p == pytest.approx(2 * p)
    assert change([5, 18], others=[[10, 10]] * 9) is None
    assert change([0, 2], [2, 2]) is None


@pytest.mark.parametrize("sizes", [[60, 60], [90, 25, 5], [4] * 30], ids=["two", "uneven", "a month"])
def test_false_alarms_come_in_at_most_a_twentieth_of_seeds(sizes):
    faults, weights = ["bad_plan", "bad_code", "other", None], [20, 10, 3, 67]
    values = [value for value, size in enumerate(sizes) for _ in range(size)]
    choices = [
        [
            run(n, PLAIN[:1], Label("Planner", 0, fault=fault), succeeded=not fault, meta={"release": value})
            for fault in faults
        ]
        for n, value in enumerate(values)
    ]

    def alarm(seed):
        rng = random.Random(seed)
        logs = [rng.choices(own, weights)[0] for own in choices]
        report = group_failures(logs, {}, values_of(logs, "release"))
        return bool(report.summary.change) or any(own.changed for own in report.patterns)

    assert sum(map(alarm, range(100))) <= 5
