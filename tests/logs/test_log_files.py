import gzip
import io
import json

import pytest
from fake_server import completion
from made_logs import ANSWERED, ASKED, CHAT
from support import python, whowhen, write_rows

from whowhen import read_logs
from whowhen.logs.formats import conversation
from whowhen.runtime import files


def test_gzip_standard_input_and_appended_documents_read_alike(tmp_path, monkeypatch):
    runs = [CHAT, [ASKED, ANSWERED]]
    clean = read_logs(write_rows(tmp_path / "stdin.jsonl", runs))
    appended = b"".join(json.dumps(run, indent=2).encode("utf-8-sig") for run in runs)
    (tmp_path / "zipped").mkdir()
    (tmp_path / "zipped" / "stdin.JSON.GZ").write_bytes(gzip.compress(appended))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(appended)))
    assert [log.id for log in clean] == ["stdin:0", "stdin:1"]
    assert read_logs(tmp_path / "zipped") == read_logs("-") == clean


@pytest.mark.parametrize("data", [b"[]", gzip.compress(b"[]" * 50)[:-9]], ids=["plain", "cut"])
def test_a_broken_gzip_file_is_refused(tmp_path, data):
    (tmp_path / "a.json.gz").write_bytes(data)
    whowhen("show", tmp_path).refused("a.json.gz", "gzip")


def test_the_limits(tmp_path, monkeypatch):
    def nested(depth):
        return write_rows(
            tmp_path / "deep.json", [[CHAT[-1] | {"content": json.loads("[" * depth + "]" * depth)}]]
        )

    assert len(whowhen("show", nested(files.MAX_DEPTH - 2), "--json").rows()) == 1
    whowhen("show", nested(files.MAX_DEPTH - 1)).refused("nested too deeply", files.MAX_DEPTH)
    monkeypatch.setattr(conversation, "MAX_STEPS", 3)
    whowhen("show", write_rows(tmp_path / "long.json", [CHAT])).refused("4 steps", "limit of 3")
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    (tmp_path / "big.json").write_bytes(b" " * (10**6 + 1))
    (tmp_path / "big.json.gz").write_bytes(gzip.compress(b" " * 10**7))
    for name in ("big.json", "big.json.gz"):
        whowhen("show", tmp_path / name).refused(name, "limit of 1 MB")


def test_a_link_back_up_is_not_followed(tmp_path):
    write_rows(tmp_path / "a.json", [CHAT])
    (tmp_path / "again").symlink_to(tmp_path)
    assert [log.id for log in read_logs(tmp_path)] == ["a"]


@pytest.fixture
def mixed(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "bad.json").write_text("{")
    for name, outcome in (("failed", False), ("passed", True), ("unknown", None)):
        write_rows(folder / f"{name}.json", [{"messages": CHAT, "success": outcome}])
    return folder


def ids(result):
    return [json.loads(line)["id"] for line in result.out.splitlines()]


def test_show_goes_on_after_bad_files_and_scoring_does_not(mixed):
    result = whowhen("show", mixed / "absent", mixed, "--json")
    assert (result.code, ids(result)) == (2, ["failed", "passed", "unknown"])
    first, second = result.err.splitlines()
    assert "absent" in first and "bad.json" in second
    whowhen("score", "absent.jsonl", "--data", mixed).refused("bad.json")


def test_attribute_goes_on_too_and_skips_successful_runs(mixed, server):
    server.reply = lambda _: completion("Step: 1")
    result = whowhen("attribute", mixed, "--model", "openai:m", "--json")
    assert (result.code, ids(result)) == (2, ["failed", "unknown"])
    assert "bad.json" in result.err and "marked successful (passed)" in result.err
    alone = ("attribute", mixed / "passed.json", "--model", "openai:m", "--json")
    assert whowhen(*alone).rows() == []
    assert ids(whowhen(*alone, "--id", "passed").ok()) == ["passed"]


def test_both_commands_write_the_page(mixed, server, tmp_path):
    server.reply = lambda _: completion("Step: 1")
    (mixed / "bad.json").unlink()
    shown = whowhen("show", mixed, "--html", page := tmp_path / "shown.html").ok()
    assert shown.out == "" and str(page) in shown.err and "aisle 4" in page.read_text()
    found = whowhen("attribute", mixed, "--model", "openai:m", "--html", page := tmp_path / "found.html").ok()
    assert "failed (4 steps)" in found.out and str(page) in found.err and "aisle 4" in page.read_text()


def test_reading_a_log_does_not_import_torch(mixed):
    code = "import sys, whowhen.cli.app as app\ntry: app.main()\nfinally: print('torch' in sys.modules)"
    assert python("-c", code, "show", mixed / "failed.json").ok().out.endswith("False\n")
