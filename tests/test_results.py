"""The committed figures follow from the committed predictions."""

import json
import re

import pytest
from support import ROOT, python

from whowhen.evaluation.figures import read_metrics
from whowhen.evaluation.predictions import BASE
from whowhen.reports.tables import result_text
from whowhen.runtime.bundled import GENERAL

RESULTS = sorted(path.parent for path in (ROOT / "eval" / "results").glob("*/metrics.json"))


def metrics(folder):
    return json.loads((ROOT / "eval" / "results" / folder / "metrics.json").read_text())


@pytest.mark.parametrize("folder", [ROOT, GENERAL], ids=["readme", "card"])
def test_the_headline_table_shows_the_committed_figures(folder):
    readme, rows = (folder / "README.md").read_text(), metrics("general")["rows"]
    for name, system in (
        ("random",) * 2,
        ("last", "last_agent_step"),
        ("evidence",) * 2,
        ("general", "classifier"),
    ):
        own = [100 * row["step_accuracy"] for row in rows if row["system"] == system]
        cells = " | ".join(f"{value:.1f}" for value in (*own, sum(own) / 5))
        assert re.search(rf"^\| [*`]*{name}.*", readme, re.MULTILINE)[0].endswith(f"| {cells} |")


def test_the_readme_shows_the_committed_figures_on_who_and_when():
    for folder, system in (("general-who-and-when", "classifier"), ("fused", "fused")):
        rows = [row for row in metrics(folder)["rows"] if row["system"] == system]
        cells = [f"{100 * row['agent_accuracy']:.1f} / {100 * row['step_accuracy']:.1f}" for row in rows]
        assert f"| {cells[0]} | {cells[1]} |" in (ROOT / "README.md").read_text()


def test_the_specialists_figures_are_the_committed_ones():
    readme, page = ((ROOT / name).read_text() for name in ("README.md", "docs/results.md"))
    curves, first = (
        [own["step_agreement"] for own in json.loads(path.read_text()).values()]
        for path in (ROOT / f"eval/results/benchmark-{name}.json" for name in ("specialist", "first-meeting"))
    )
    for labels in ("0", "20", "100", "all"):
        cells = " | ".join(f"{curve[labels]['classifier'][0]:.1f}" for curve in curves)
        assert f" {labels} labels | {cells} |" in page
    meeting = " | ".join(f"{own['general']:.1f}" for own in first)
    assert cells in readme and meeting in readme and meeting in page
    for folder, system, order in (
        ("general-families", "classifier", ["tau2-retail", "tau2-airline", "agentdojo", "swe-bench-mini"]),
        *(
            ("specialist-tau2", own, ["tau2-retail", "tau2-airline"])
            for own in ("start", "frozen_backbone", "classifier")
        ),
    ):
        shares = {
            row["subset"]: row["step_accuracy"] for row in metrics(folder)["rows"] if row["system"] == system
        }
        assert " | ".join(f"{100 * shares[subset]:.1f}" for subset in order) in page


def test_the_generators_figures_are_the_committed_ones():
    page = (ROOT / "docs" / "results.md").read_text().replace("**", "")
    for folder, system in (
        ("generator-tau2", "generator"),
        ("generator-tau2", BASE),
        ("grpo-tau2", "generator"),
    ):
        rows = [row for row in metrics(folder)["rows"] if row["system"] == system]
        shares = {(row["strategy"], row["subset"]): 100 * row["step_accuracy"] for row in rows}
        strategies = dict.fromkeys(row["strategy"] for row in rows)
        cells = [
            f"{shares[own, 'tau2-retail']:.1f} / {shares[own, 'tau2-airline']:.1f}" for own in strategies
        ]
        assert cells and f"| {' | '.join(cells)} |" in page


def test_the_judges_figures_are_the_committed_ones():
    page = (ROOT / "docs" / "results.md").read_text().replace("**", "")
    titles, outcomes = (
        json.loads((ROOT / f"eval/results/benchmark-{name}.json").read_text())
        for name in ("titles", "outcome")
    )
    retail, airline = titles["passed_of_ten"].values()
    for kind, row in (("judge", "by a judge"), ("offline", "offline"), ("control", "random runs")):
        assert f"{row} | {retail[kind]} | {airline[kind]} |" in page
    for key in ("verdict_on_failed_runs", "verdict_on_successful_runs", "step_agreement"):
        cells = [f"{own[key]['right']} of {own[key]['of']}" for own in outcomes.values()]
        assert f"| {cells[0]} | {cells[1]} | {outcomes['both'][key]['mean']:.0f}% " in page


@pytest.mark.parametrize("folder", RESULTS, ids=lambda folder: folder.name)
def test_committed_figures_are_those_of_the_committed_table(folder):
    assert result_text(read_metrics(folder)) == (folder / "table.md").read_text()
    for path in folder.glob("*.jsonl"):
        assert not re.search('"(reason|analysis|fix|evidence)":', path.read_text())  # they can quote the data


def test_every_committed_file_is_cited_and_stored_once():
    page, results = (ROOT / "docs" / "results.md").read_text(), ROOT / "eval" / "results"
    assert set(re.findall(r"eval/results/([\w.-]+)", page)) == {path.name for path in results.iterdir()}
    contents = [path.read_bytes() for path in results.glob("*/*.*")]
    assert len(contents) == len(set(contents))


def check_tables(real_data, *options):
    return python(ROOT / "scripts" / "check_tables.py", *options, WHOWHEN_DATA=str(real_data)).ok().out


@pytest.mark.slow
def test_the_headline_tables_follow_from_the_committed_predictions(real_data):
    checked = check_tables(real_data, "--only", "who-and-when")
    assert checked == "general-who-and-when: done\n/tmp/who-and-when: done\n"


@pytest.mark.slow
def test_every_committed_table_follows_from_the_committed_predictions(real_data):
    checked = check_tables(real_data)
    assert "/tmp/fused: done" in checked
    assert "left out" not in checked or not (real_data / "agenterrorbench").exists()
