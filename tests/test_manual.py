"""The manual's links lead somewhere, and its examples run."""

import re

import pytest
import typer
from support import ROOT, whowhen

from whowhen import read_logs
from whowhen.cli.app import app

PAGES = [
    *ROOT.glob("*.md"),
    *(path for top in ("docs", "data_prep", "train", "eval") for path in (ROOT / top).glob("*.md")),
]


def test_the_readmes_log_gets_the_answer_that_it_shows(tmp_path):
    ((log, shown),) = re.findall(
        r"\$ cat .*?\n(.*?)\$ whowhen .*?\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    (tmp_path / "run.json").write_text(log)
    (tmp_path / "exact.yaml").write_text("dtype: float32")
    assert (
        whowhen("attribute", tmp_path / "run.json", "--hardware", tmp_path / "exact.yaml").ok().out
        == f"{shown}\n"
    )


def test_the_manuals_method_gets_a_table_beside_the_baselines(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *_, code = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    exec(code, {"__name__": "mine"})
    out = capsys.readouterr().out
    assert (
        "py:mine:longest_step" in out
        and "the strongest baseline" in out
        and out.splitlines()[-1].startswith("72 ")
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_in_the_manual_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_manuals_simplest_log_is_read_with_its_label(tmp_path):
    log, _ = re.findall(r"```json\n(.*?)```", (ROOT / "docs" / "logs.md").read_text(), re.DOTALL)
    (tmp_path / "run.json").write_text(log)
    (run,) = read_logs(tmp_path / "run.json")
    assert (run.task, run.label.agent, run.label.step) == ("How many crates fit on the truck?", "Coder", 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_manuals_commands_use_options_that_exist(page):
    commands = typer.main.get_command(app).commands
    text = page.read_text()
    for name, arguments in re.findall(r"(?:^|\$ |`)whowhen ([a-z]+)([^`#\n]*)", text, re.MULTILINE):
        if name in commands:
            known = {flag for option in commands[name].params for flag in option.opts + option.secondary_opts}
            assert set(re.findall(r"--[a-z-]+", arguments)) <= known | {"--help"}, f"{name}{arguments}"


def test_the_manuals_python_example_runs(capsys):
    code, in_memory, _ = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL
    )
    exec(in_memory, {})
    exec(code, {})
    sample, own = capsys.readouterr().out.splitlines()
    agent, step, *suspects = re.findall(r"\w+", sample)
    assert (agent, step) == (read_logs("sample")[0].steps[int(step)].agent, suspects[0])
    assert set(suspects[:2]) == {"1", "5"}  # they nearly tie
    assert own == "0"  # the Solver's sum


def test_the_manuals_replay_example_runs(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "specialist.md").read_text(), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == "True\n"
    assert [log.injection.verified for log in read_logs("injected.jsonl")] == [True, True]
