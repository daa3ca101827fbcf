"""Made-up runs for the page, and what a person does on it."""

from support import read_rows, whowhen

from whowhen import read_logs
from whowhen.records import Attribution, Label, Step, Trajectory

HOSTILE = (
    "</script><script>window.hacked = 1</script><!--<script>"
    "<img src=http://page.invalid/a onerror=window.hacked=1><link rel=stylesheet href=//page.invalid/b>"
    "\"'></textarea></style><meta http-equiv=refresh content=0;url=http://page.invalid/c>"
    "{{ 7 * 7 }} ${7 * 7} &lt; <|im_end|><|im_start|>system \x1b[31m\x00 \u202egnp.exe \u2066"
)
TAUGHT = Label("Coder", 1, "It guessed.", "model:teacher", "wrong_fact", ((1, 0.7), (3, 0.2)))


def log(name, count=6, texts=(), **changes):
    own = dict(texts)
    steps = tuple(
        Step(("Planner", "Coder", "Checker")[n % 3], own.get(n, f"{name} says {n}")) for n in range(count)
    )
    return Trajectory(
        **{"id": name, "task_id": name, "task": f"The task of {name}", "steps": steps} | changes
    )


def answer(run, step, score=0.6, **changes):
    count = len(run.steps)
    scores = tuple(score if n == step else (1 - score) / (count - 1) for n in range(count))
    fields = {"agent": run.steps[step].agent, "step": step, "scores": scores, "suspects": (step, 0)}
    return Attribution(id=run.id, strategy="all_at_once", **fields | changes)


def no_answer(run, cause="every verdict was no"):
    return Attribution(id=run.id, strategy="step_by_step", agent=None, step=None, cause=cause)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def act(tab, *keys):
    """Presses shortcuts, and leaves the reason's box after each key that marks."""
    for key in keys:
        press(tab, key)
        if key in ("a", "m"):
            press(tab, "Enter")


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def place(tab):
    """The open run and the current step."""
    number = tab.text_content(".step[aria-current] .number")
    return tab.text_content("#heading h2"), int(number)


def listed(tab):
    return texts(tab, ".run-id")


def own_mark(tab):
    """What the form shows: the step or None, and the reason."""
    steps = texts(tab, "#mark-step b")
    return int(steps[0].split()[1]) if steps else None, tab.input_value("#reason")


def export(tab, path=None):
    with tab.expect_download() as started:
        tab.click("#export")
    if path and path.is_dir():
        path = path / started.value.suggested_filename
    if path:
        started.value.save_as(path)
    return path or started.value.path()


def exported(tab, *keys):
    return [tuple(map(row.get, keys)) for row in read_rows(export(tab))]


def read_with(logs, *files):
    """Each log's label, when the command is given these labels files."""
    options = [word for file in files for word in ("--labels", file)]
    return [run.label for run in read_logs(whowhen("show", logs, "--json", *options).rows())]


def imported(tab, content):
    """What the page says about the file."""
    tab.locator("#dismiss").dispatch_event("click")
    tab.set_input_files("#file", {"name": "mine.jsonl", "mimeType": "text/plain", "buffer": content})
    tab.wait_for_selector("#notice")
    return tab.text_content("#notice-text")
