import json
import os
import shutil

import pytest
from fake_hub import TOKEN, Repo
from support import make_model, new_process, snapshot, whowhen

FILES = [
    *("README.md", "adapter_config.json", "adapter_model.safetensors", "chat_template.jinja"),
    *("heads.safetensors", "tokenizer.json", "tokenizer_config.json", "whowhen.json"),
]


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


@pytest.fixture
def copy(adapter, tmp_path):
    return shutil.copytree(adapter, tmp_path / "copy")


def test_a_dry_run_lists_the_very_files_that_are_uploaded(hub, publish, adapter, tmp_path):
    before = snapshot(adapter)
    del os.environ["HF_TOKEN"]
    listed = publish(adapter, "--dry-run", "--out", tmp_path / "staged").ok().out
    assert hub.requests == []
    staged = {path.name: path.read_bytes() for path in (tmp_path / "staged").iterdir()}
    assert sorted(staged) == FILES == [line.split()[1] for line in listed.splitlines()[2:-2]]
    os.environ["HF_TOKEN"] = TOKEN
    assert f"Uploaded to {hub.url}/me/finder" in publish(adapter, "--private").ok().out
    repo = hub.repos["me/finder"]
    assert repo.files == staged | {".gitattributes": b""}
    assert repo.private and len(repo.commits) == 2
    assert snapshot(adapter) == before


@pytest.mark.slow
def test_a_new_process_uploads_to_hf_endpoint(hub, generator):
    done = new_process("publish", generator, "--repo", "me/finder", "--base-model", "maker/base").ok()
    assert sorted(hub.repos["me/finder"].files) == [".gitattributes", *FILES]
    assert not hub.repos["me/finder"].private
    assert [line[:8] for line in done.err.splitlines()] == ["warning:"] * 2  # no licence, no results


def test_no_text_state_path_or_token_is_uploaded(hub, publish, copy, base_model, tmp_path):
    (copy / "checkpoints").mkdir()
    for name in ("checkpoints/optimizer.pt", "curves.json", "README.md", "tokenizer.json", "x.safetensors"):
        (copy / name).write_text("SECRET")
    base = shutil.copytree(base_model, tmp_path / "base")
    edit(base / "tokenizer_config.json", lambda own: own.update(cache_dir=str(base), name_or_path=str(base)))
    local = {"model": str(base), "hardware": {"deepspeed": str(tmp_path / "zero.json")}}
    edit(copy / "whowhen.json", lambda own: own["recipe"].update(local))
    publish(copy).ok()
    files = hub.repos["me/finder"].files
    assert sorted(files) == [".gitattributes", *FILES]
    for private in ("SECRET", "Job 1", TOKEN, str(tmp_path.parent)):
        assert not [name for name, data in files.items() if private.encode() in data]
    assert "hardware" not in json.loads(files["whowhen.json"])["recipe"]


def test_a_dry_run_is_offline_with_a_base_from_the_hub(hub, publish, adapter, base_model, two, tmp_path):
    commit = hub.add("maker/base", base_model).head
    publish(adapter, "--base-model", f"maker/base@{commit}", "--dry-run", "--out", tmp_path / "first").ok()
    whowhen("attribute", two, "--model", tmp_path / "first").ok()  # fills the cache, as training does
    hub.requests.clear()
    whowhen("publish", tmp_path / "first", "--repo", "me/x", "--dry-run", "--out", tmp_path / "again").ok()
    assert hub.requests == []
    config = json.loads((tmp_path / "again" / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("maker/base", commit)


def test_a_wrong_base_model_is_noticed_on_loading(hub, publish, adapter, two, tmp_path):
    hub.add("maker/base", make_model(tmp_path / "other", seed=1))
    publish(adapter).ok()
    whowhen("attribute", two, "--model", "me/finder").refused("other weights")


def test_a_missing_or_refused_token_is_named_but_not_shown(hub, publish, adapter):
    os.environ["HF_TOKEN"] = "hf_madeUpAndWrong"
    result = publish(adapter)
    result.refused("me/finder", "refused the token", "Invalid credentials", "hf auth login")
    assert "hf_madeUp" not in result.err
    del os.environ["HF_TOKEN"]
    publish(adapter).refused("no Hugging Face token", "HF_TOKEN")
    assert hub.repos == {}


@pytest.mark.parametrize("place", ["/repos/create", "/commit/"])
def test_a_broken_connection_leaves_nothing_and_a_second_try_works(hub, publish, adapter, tmp_path, place):
    hub.broken_at = place
    publish(adapter, "--out", tmp_path / "kept").refused("me/finder", "upload failed", "publish again")
    assert all(list(repo.files) == [".gitattributes"] for repo in hub.repos.values())
    hub.broken_at = None
    publish(adapter, "--out", tmp_path / "kept").ok()
    assert sorted(hub.repos["me/finder"].files) == [".gitattributes", *FILES]


def test_the_hubs_objection_to_a_card_is_passed_on(publish, adapter):
    publish(adapter, "--license", "made-up").refused('"license" must be one of', "--license")


def test_an_existing_repository_is_neither_overwritten_nor_taken_for_private(hub, publish, adapter):
    repo = hub.repos["me/finder"] = Repo().commit({".gitattributes": b""})
    publish(adapter, "--private").refused("me/finder", "is public")
    repo.commit({"README.md": b"mine"})
    publish(adapter).refused("me/finder", "README.md", "nothing is overwritten")
    assert repo.files == {".gitattributes": b"", "README.md": b"mine"}


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        (["--repo", "finder"], ["--repo", "OWNER/NAME"]),
        (["--repo", "me/a--b"], ["--repo", "OWNER/NAME"]),
        (["--repo", "me/finder@v2"], ["--repo", "v2"]),
        (["--base-model", "/models/base"], ["--base-model", "OWNER/NAME"]),
        (["--license", "mit\nx: y"], ["--license"]),
    ],
)
def test_bad_arguments_are_refused_before_any_request(hub, publish, adapter, options, parts):
    publish(adapter, *options).refused(*parts)
    assert hub.requests == []


def test_only_a_whole_adapter_with_a_public_base_is_published(hub, publish, copy, base_model):
    whowhen("publish", copy, "--repo", "me/finder").refused(copy, "recipe.model", "--base-model")
    publish(base_model).refused(base_model, "not an adapter")
    publish(copy, "--out", copy).refused(copy, "nothing is overwritten")
    edit(copy / "whowhen.json", lambda own: own["recipe"]["protocol"].update(shuffle_text=True))
    publish(copy).refused("shuffle_text", "a control")
    (copy / "heads.safetensors").write_bytes(b"cut")
    publish(copy).refused(copy / "heads.safetensors")
    assert hub.requests == []
