from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st
from support import plain_log, steps, texts

from whowhen import Step
from whowhen.models.budget import Cutter
from whowhen.records import Excerpt

excerpts = st.builds(Excerpt, texts, st.lists(steps, min_size=1, max_size=15).map(tuple))


def decoded_steps(cutter, excerpt):
    return [
        cutter.tokenizer.decode(window.ids[start:end])
        for window in cutter.windows(excerpt)
        for start, end in window.spans
    ]


@given(excerpts)
def test_each_step_is_one_span_within_the_budget(cutter, excerpt):
    lines = decoded_steps(cutter, excerpt)
    assert len(lines) == len(excerpt.steps)
    for number, (line, step) in enumerate(zip(lines, excerpt.steps, strict=True)):
        header = f"[Step {number}] {step.agent}: "
        assert line.startswith(header)
        assert line.count("[Step") == 1
        assert bool(line.removeprefix(header).strip()) == bool(step.content.strip())
    for window in cutter.windows(excerpt):
        assert len(window.ids) <= cutter.settings.window_tokens
        assert not set(window.ids) & set(cutter.tokenizer.get_added_vocab().values())


@given(excerpts, st.lists(steps, min_size=1, max_size=30))
def test_later_steps_change_nothing_before_them(cutter, excerpt, later):
    longer = Excerpt(excerpt.task, (*excerpt.steps, *later))
    for short, long in zip(cutter.windows(excerpt), cutter.windows(longer), strict=False):
        assert long.ids[: len(short.ids)] == short.ids
        assert long.spans[: len(short.spans)] == short.spans


@given(texts, st.integers(1, 40))
def test_a_text_is_kept_whole_exactly_if_it_fits(cutter, text, tokens):
    whole = cutter.inert(text)
    assert (cutter.cut(text, tokens) == (whole, 0)) == (
        len(cutter.encode(whole)) <= tokens or len(whole) == 1
    )


def test_a_step_that_fits_is_not_tokenised_again_for_another_ceiling(cutter):
    tokenizer = Mock(wraps=cutter.tokenizer, side_effect=cutter.tokenizer)
    own, excerpt = (
        Cutter(tokenizer, cutter.settings),
        Excerpt("t", (Step("A", "sum sum sum sum sum sum sum"),)),
    )
    lines, calls = own.step_lines(excerpt, 20), tokenizer.call_count
    assert own.step_lines(excerpt, 21) == lines and tokenizer.call_count == calls > 0


def test_a_long_step_keeps_its_start_and_its_end(cutter):
    (line,) = decoded_steps(cutter, Excerpt("t", (Step("A", f"price {'sum ' * 500_000}total"),)))
    assert line.startswith("[Step 0] A: price sum") and line.endswith("sum total\n") and " ... " in line


def test_every_step_of_a_very_long_log_keeps_some_text(cutter):
    lines = decoded_steps(cutter, Excerpt.of(plain_log(1200)))
    assert len(lines) == 1200
    assert all(line.startswith(f"[Step {n}] agent {n % 3}: t") for n, line in enumerate(lines))
