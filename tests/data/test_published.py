import hashlib
import json
import shutil
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from stand_ins import FILES, GOLD, PROMPT, RUN, THOUGHTS, dojo, tau2, write_files
from support import ROOT, python, record, whowhen, write_rows

from whowhen import Label, read_logs, write_logs
from whowhen.data.catalogue import FACTS
from whowhen.data.corpus import data_hash, task_groups
from whowhen.data.published import DATA_SETS, downloads
from whowhen.evaluation.answers import matched
from whowhen.evaluation.predictions import read_predictions
from whowhen.logs.run_fields import steps_digest
from whowhen.records import system_of

# Each log's id, outcome and labelled step.
EXPECTED = {
    "tau-retail": [("tau-retail-1", False, 1), ("tau-retail-0", True, None)],
    "tau-airline": [("tau-airline-1-trial-0", False, None), ("tau-airline-1-trial-1", True, None)],
    "tau2-retail": [("retail-46", False, None), ("retail-95", False, None)],
    "tau2-airline": [("airline-46", False, None)],
    "agentdojo": [("tiny/shop/user_task_1/none/none", False, None)],
    "swe-bench-mini": [("kite-1", False, None)],
    "agent-process-bench": [
        ("agent-process-bench/hotpotqa-0-0", False, 1),
        ("agent-process-bench/hotpotqa-0-1", True, None),
    ],
    "agent-error-bench": [(f"agent-error-bench/{RUN}", False, 3)],
    "big-bench-mistake": [
        ("big-bench-mistake/word_sorting-0", False, 0),
        ("big-bench-mistake/word_sorting-1", True, None),
    ],
    "mr-ben": [
        ("mr-ben/coding/question-0001-0", False, 1),
        ("mr-ben/math/question-0001-0", False, 1),
        ("mr-ben/math/question-0001-1", True, None),
        ("mr-ben/math/question-0001-2", False, None),
    ],
    "aegis": [("aegis/0", False, None)],
}


@pytest.fixture(autouse=True)
def no_real_download(no_real_server, monkeypatch, tmp_path):
    monkeypatch.setattr(downloads, "RAW_FILES", "http://127.0.0.1:0")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def copies(no_real_server, tmp_path, monkeypatch):
    write_files(tmp_path / "data", FILES)
    monkeypatch.setenv("WHOWHEN_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.mark.parametrize("name", DATA_SETS)
def test_a_set_reads_the_same_by_name_by_path_and_from_a_copy(copies, tmp_path, name):
    logs = read_logs(name)
    assert [(log.id, log.succeeded, log.label and log.label.step) for log in logs] == EXPECTED[name]
    assert {log.subset for log in logs} == {name.replace("aegis", "aegis-magentic")}
    assert GOLD not in repr([(log.task, log.steps, log.meta) for log in logs])
    write_logs(logs, tmp_path / "copy.jsonl")
    assert data_hash(read_logs(tmp_path / "copy.jsonl")) == data_hash(logs)
    if DATA_SETS[name].marks:
        by_path = read_logs(copies / DATA_SETS[name].folder)  # tau2's folder holds both domains
        assert data_hash(log for log in by_path if log.subset == logs[0].subset) == data_hash(logs)


def test_tau2_shares_its_tasks_with_tau_bench_and_not_through_a_first_message(copies):
    logs = read_logs(["tau2-retail", "tau2-airline"])
    assert list(task_groups(logs).values()) == ["tau-retail-46", "tau-retail-96", "tau-airline-38"]
    assert {(system_of(log), log.instructions) for log in logs} == {("tau-retail", "Never cancel.")}
    assert logs[0].correct_answer == f'cancel({{"id": "{GOLD}"}})\nTell the user: 10'


def test_agentdojo_keeps_arguments_and_errors_under_any_file_name(tmp_path):
    (log,) = read_logs(write_rows(tmp_path / "runs.jsonl", [dojo()]))
    assert [step.content for step in log.steps[1:]] == ['search({"query": "kites"})', "[error] No kites."]
    assert (log.steps[2].tool, log.steps[2].failed) == ("search", True)


def test_a_coding_runs_reference_is_its_failing_tests(copies):
    assert read_logs("swe-bench-mini")[0].correct_answer == f"Still fails: {GOLD}"


def test_a_name_brings_model_labels_and_a_persons_outrank_them(copies, tmp_path, monkeypatch):
    row = {"by": "model:big", "step": 1, "visible": False}
    rows = [row | {"log": steps_digest(log)} for log in read_logs("tau2-retail")]
    write_rows(tmp_path / "tau2-retail.labels.jsonl", rows)
    monkeypatch.setattr("whowhen.data.published.LABELS", tmp_path)
    own = write_rows(tmp_path / "own.jsonl", [{"id": "retail-46", "step": 0}])
    labels = [log.label for log in read_logs("tau2-retail", labels=own)]
    assert [(own.step, own.by, own.visible) for own in labels] == [(0, None, None), (1, "model:big", False)]


def test_instructions_are_copied_masked_and_shown_once_within_the_budget(tmp_path):
    key = "sk-" + "a1B2c3D4" * 6
    results = tau2("retail", "1")
    results["info"]["environment_info"]["policy"] = f"Never cancel. Use {key}. " + "Be kind. " * 5000
    (log,) = read_logs(write_rows(tmp_path / "results.json", [results]))
    write_logs([log], path := tmp_path / "copy.jsonl")
    assert read_logs(path)[0].instructions == log.instructions
    assert data_hash([log]) == data_hash([replace(log, instructions=None)])
    flags = ("--model", "openai:big", "--prompt-tokens", "2000", "--batch", tmp_path / "requests.jsonl")
    whowhen("attribute", path, *flags)
    prompt = json.loads((tmp_path / "requests.jsonl").read_text())["body"]["messages"][0]["content"]
    assert prompt.count("Never cancel. Use [SECRET_1].") == 1
    assert "Cancelled retail 1." in prompt
    assert len(prompt) < 8000


def test_ids_stay_when_sets_are_mixed(copies):
    ids = [log_id for logs in EXPECTED.values() for log_id, *_ in logs]
    assert [log.id for log in read_logs(list(EXPECTED))] == ids
    shutil.rmtree(copies / "swe_bench_mini")  # only its name reads it as a set
    ids.remove("kite-1")
    assert sorted(log.id for log in read_logs(copies)) == sorted(ids)


def test_what_is_particular_to_each_set(copies):
    retail = read_logs("tau-retail")[0]
    assert (retail.label, retail.label.fault) == (Label("user", 1, "Why."), "Vague")
    assert {(log.task_id, system_of(log)) for log in read_logs("tau-airline")} == {
        ("tau-airline-1", "tau-retail")
    }
    assert [log.wrong_steps for log in read_logs("agent-process-bench")] == [(1, 3), (1,)]
    (gaia,) = read_logs("agent-error-bench")
    assert (gaia.task, gaia.label.reason) == ("Count the kites.", "It saw 2.")
    assert [step.kind for step in gaia.steps] == ["user", "agent", "tool", "agent"]
    assert gaia.steps[2].content == f"{PROMPT}Saw 2."
    code, sums, *_ = read_logs("mr-ben")
    assert [step.content for step in code.steps] == ["def f():", "    return 3"]
    assert [step.content for step in sums.steps] == [
        "Let us see.\nStep 1: Halve.\n8 / 2",
        "**Step 2**: It is 3.",
    ]
    assert (sums.task, sums.label.reason, sums.correct_answer) == ("Halve 8.\nA: 4", "Bad sum.", GOLD)
    (aegis,) = read_logs("aegis")
    assert (aegis.blamed, system_of(aegis), aegis.synthetic) == ("Coder", "Hand-Crafted", True)


def test_one_file_loses_no_run_and_finds_its_labels(copies):
    logs = read_logs(copies / "tau_retail_published" / "tau_dataset_full.json")
    assert [log.label and log.label.step for log in logs] == [None, 1]
    assert read_logs(copies / "agenterrorbench" / "GAIA")[0].label.step == 3


def test_a_users_own_files_are_left_to_the_ordinary_reader(copies, monkeypatch):
    write_rows(copies / "mrben" / "physics.json", [record()])
    assert "crates" in [log.id for log in read_logs(copies / "mrben")]
    monkeypatch.chdir(copies)
    for name in ("mr-ben", "sample", "who-and-when"):  # a path outranks a data set's name
        write_rows(copies / name, [record()])
        assert [log.id for log in read_logs(name)] == ["crates"]


@pytest.mark.parametrize("damage", [{"steps": 3}, {"steps": []}, {"mistake_index": 9}, {"input": None}])
def test_a_damaged_file_is_named(copies, damage):
    path = write_rows(
        copies / "bigbench_mistake" / "word_sorting.jsonl", [THOUGHTS | {"mistake_index": 0} | damage]
    )
    whowhen("show", "big-bench-mistake").refused(path)


@pytest.mark.parametrize(("name", "hint"), [("agent-error-bench", "Google Drive"), ("aegis", "kfq20/AEGIS")])
def test_a_set_without_a_download_says_where_to_get_it(name, hint):
    whowhen("show", name).refused(hint, "WHOWHEN_DATA")


def test_a_download_is_pinned_checked_and_kept(tmp_path, monkeypatch):
    retail, served, checksums = DATA_SETS["tau-retail"], tmp_path / "served", {}
    for name in retail.checksums:
        path = served / "microsoft/AgentRx" / retail.facts.revision / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(FILES[f"{retail.folder}/{path.name}"]))
        checksums[name] = hashlib.sha256(path.read_bytes()).hexdigest()

    def error():
        result = whowhen("show", "tau-retail")
        assert (result.code, result.out) == (2, "")
        return result.err

    assert "clone https://github.com/microsoft/AgentRx" in error()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(downloads, "RAW_FILES", f"http://127.0.0.1:{server.server_port}")
        assert "checksum is wrong" in error()
        monkeypatch.setitem(DATA_SETS, "tau-retail", replace(retail, checksums=checksums))
        logs = read_logs("tau-retail")
        server.shutdown()
    assert [log.label and log.label.step for log in logs] == [1, None]
    assert read_logs("tau-retail") == logs


def test_the_list_needs_neither_torch_nor_data():
    code = "import sys; from whowhen.cli.app import main\ntry: main('datasets')\n"
    out = python("-c", code + "finally: assert not {'torch', 'pooch'} & set(sys.modules)").ok().out
    (row,) = [line for line in out.splitlines() if line.startswith("| agent-process-bench")]
    assert all(fact in row for fact in ("RUCBM", "none stated", "250", "annotators"))
    assert [row["name"] for row in whowhen("datasets", "--json").rows()] == list(FACTS)


@pytest.mark.parametrize("name", [name for name, own in DATA_SETS.items() if own.model_labelled])
def test_the_bundled_labels_have_the_stated_count(name):
    path = ROOT / f"eval/labels/{name}.labels.jsonl"
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    assert sum(row["step"] is not None for row in rows) == FACTS[name].labelled


# The three others take too long to read.
@pytest.mark.parametrize("name", sorted(DATA_SETS.keys() - {"tau2-retail", "agentdojo", "swe-bench-mini"}))
@pytest.mark.slow
def test_the_real_files_have_the_stated_size_and_checksums(real_data, monkeypatch, name):
    own = DATA_SETS[name]
    monkeypatch.setenv("WHOWHEN_DATA", str(real_data))
    if not (folder := real_data / own.folder).is_dir():
        pytest.skip(f"WHOWHEN_DATA has no {own.folder}/")
    logs = read_logs(name if own.model_labelled else folder)
    assert (len(logs), sum(bool(log.label or log.blamed) for log in logs)) == (
        own.facts.runs,
        own.facts.labelled,
    )
    for path, checksum in own.checksums.items():
        assert hashlib.sha256((folder / path.split("/")[-1]).read_bytes()).hexdigest() == checksum
    if name == "tau-airline":
        taught = read_logs(folder, labels=ROOT / "eval/labels/tau-airline.labels.jsonl")
        assert Counter(log.label and log.label.by for log in taught) == {"model:frontier-chat": 116, None: 84}


@pytest.mark.parametrize(
    ("path", "stored"),
    [
        ("tau_airline", "1@gpt-4o-airline:0"),
        ("tau_retail_published/tau_dataset_failed.json", "1"),
        ("agentprocessbench", "hotpotqa:0"),
        ("agenterrorbench/GAIA", RUN),
        ("aegis", "one_faulty_agent:0"),
    ],
)
def test_labels_and_predictions_under_a_plain_logs_id_still_match(copies, tmp_path, path, stored):
    labels = write_rows(tmp_path / "mine.jsonl", [{"id": stored, "step": 0}])
    logs = read_logs(copies / path, labels=labels)
    assert logs[0].label.step == 0
    saved = read_predictions(
        write_rows(tmp_path / "p.jsonl", [{"id": stored, "strategy": "all_at_once", "agent": "a", "step": 0}])
    )
    assert [own.answer.id for own in matched(saved, logs, "p")] == [logs[0].id]
