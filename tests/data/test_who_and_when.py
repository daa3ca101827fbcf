import json
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import impatient_process, new_process, record, whowhen, write_rows

from whowhen import read_logs
from whowhen.data.corpus import data_hash, findings
from whowhen.data.sources import HUB_REPO, HUB_REVISION
from whowhen.logs.who_and_when import ERRATA, SUBSETS


@pytest.fixture
def hub(tmp_path):
    """A Hub on loopback that has the pinned revision's files, once a test puts them in `files`."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path.removeprefix(f"/datasets/{HUB_REPO}/resolve/{HUB_REVISION}/"), b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hash(body):x}"')
            self.send_header("X-Repo-Commit", HUB_REVISION)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        yield files, env | {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
        server.shutdown()


@pytest.mark.slow
def test_every_kind_of_copy_gives_the_same_logs(tmp_path, hub):
    from datasets import Dataset, DatasetDict

    files, env = hub
    for subset in SUBSETS:
        rows = [record(question_ID=name) for name in ("a", "b")]
        (tmp_path / "folders" / subset).mkdir(parents=True)
        for number, row in enumerate(rows):
            write_rows(tmp_path / "folders" / subset / f"{number}.json", [row])
        DatasetDict(train=Dataset.from_list(rows)).save_to_disk(tmp_path / "saved" / subset)
        Dataset.from_list(rows).to_parquet(tmp_path / "parquet" / f"{subset}.parquet")
        files[f"{subset}.parquet"] = (tmp_path / "parquet" / f"{subset}.parquet").read_bytes()
    logs = read_logs(tmp_path / "folders")
    assert [log.id for log in logs] == [f"{subset}/{name}" for subset in SUBSETS for name in "ab"]
    assert read_logs(tmp_path / "saved") == read_logs(tmp_path / "parquet") == logs
    assert read_logs(tmp_path / "folders" / SUBSETS[1] / "0.json") == [logs[2]]
    shown = whowhen("show", tmp_path / "folders", "--json").rows()
    assert new_process("show", "who-and-when", "--json", **env).rows() == shown


@pytest.mark.slow
def test_a_hub_without_the_data_is_one_message(hub):
    new_process("show", "who-and-when", **hub[1]).refused("who-and-when", "Check the network")


def test_no_network_is_one_message(hub):
    # Port 0 can never be connected to.
    env = hub[1] | {"HF_ENDPOINT": "http://127.0.0.1:0"}
    impatient_process("show", "who-and-when", **env).refused("who-and-when", "Check the network")


def test_an_erratum_applies_only_to_its_own_wrong_label(tmp_path):
    (task_id, length, wrong), right = next(iter(ERRATA.items()))
    log = record(question_ID=task_id, history=[{"name": "Coder", "content": "x"}] * length)
    result = whowhen("show", write_rows(tmp_path / "a.json", [log | {"mistake_step": wrong}]), "--json")
    assert result.rows()[0]["label"]["step"] == right
    assert f"step {wrong} to {right}" in result.err
    assert read_logs(write_rows(tmp_path / "a.json", [log]))[0].label.step == 1
    whowhen("show", write_rows(tmp_path / "a.json", [log | {"mistake_step": wrong + 1}])).refused("outside")


def test_the_real_data_reads_as_its_authors_describe_it(real_data):
    logs = read_logs(real_data / "who_and_when")
    assert Counter(log.subset for log in logs) == dict(zip(SUBSETS, (126, 58), strict=True))
    assert len({log.task_id for log in logs}) == 139
    assert max(len(log.steps) for log in logs) == 130
    (mismatched,) = [ids for what, ids in findings(logs).items() if "not the speaker" in what]
    assert len(mismatched) == 6
    labels = {log.id: log.label.step for log in logs}
    for path in (real_data / "who_and_when").glob("*/*.json"):
        raw = json.loads(path.read_bytes())
        assert labels[f"{path.parent.name}/{raw['question_ID']}"] == int(raw["mistake_step"])


@pytest.mark.slow
def test_the_real_hub_copy_equals_the_reference_once_corrected(real_data, tmp_path, hub):
    from datasets import load_from_disk

    saved = real_data / "who_and_when_hub"
    if not saved.exists():
        pytest.skip("WHOWHEN_DATA has no who_and_when_hub/")
    reference = data_hash(read_logs(real_data / "who_and_when"))
    assert data_hash(read_logs(saved)) == reference
    files, env = hub
    for index, subset in enumerate(SUBSETS):
        load_from_disk(shutil.copytree(saved / subset, tmp_path / subset))["train"].to_parquet(
            path := tmp_path / "renamed" / f"{index}.parquet"
        )
        files[f"{subset}.parquet"] = path.read_bytes()
    assert data_hash(read_logs(tmp_path / "renamed")) == reference
    result = new_process("show", "who-and-when", "--json", **env)
    assert data_hash(read_logs(write_rows(tmp_path / "hub.jsonl", result.rows()))) == reference
    assert result.err.count("corrected") == 5
