import re
import shutil

import pytest
from fake_hub import Repo
from huggingface_hub import constants
from support import python, whowhen

from whowhen import load_model, read_logs


def answers(logs, model, *options):
    return whowhen("attribute", logs, "--model", model, "--json", *options).rows()


@pytest.fixture
def published(hub, publish, adapter, base_model):
    hub.add("maker/base", base_model)
    publish(adapter).ok()
    return hub.repos["me/finder"]


def test_a_published_adapter_gives_the_same_answers_and_only_its_files_are_fetched(
    hub, published, adapter, two
):
    published.commit({"optimizer.pt": b"x", "modeling.py": b"x", "other.safetensors": b"x"})
    assert answers(two, "me/finder") == answers(two, adapter)
    assert {line.rpartition("/")[2] for line in hub.requests if " /me/finder/resolve/" in line} == {
        *("whowhen.json", "adapter_config.json", "adapter_model.safetensors", "heads.safetensors")
    }
    log = read_logs(two)[0]
    assert load_model("me/finder").attribute(log) == load_model(adapter).attribute(log)


def test_the_cache_serves_when_the_hub_is_down_or_switched_off(hub, published, two, monkeypatch):
    first = answers(two, "me/finder")
    hub.broken_at = "/me/finder"
    assert answers(two, "me/finder") == first
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert answers(two, "me/finder") == first and hub.requests == []


def test_a_revision_is_kept_to(published, adapter, two):
    commit = published.head
    published.commit({"heads.safetensors": b"damaged later"})
    whowhen("attribute", two, "--model", "me/finder").refused("heads.safetensors")
    assert answers(two, f"me/finder@{commit}") == answers(two, adapter)
    whowhen("attribute", two, "--model", "me/finder@v9").refused("me/finder", "no revision v9")


def test_a_chat_model_on_the_hub_stays_a_prompted_judge(hub, base_model, two):
    repo = hub.add("maker/base", base_model)
    commit, expected = repo.head, answers(two, base_model, "--no-reasons")
    assert answers(two, "maker/base", "--no-reasons") == expected
    repo.commit({"model.safetensors": b"damaged later"})
    assert answers(two, f"maker/base@{commit}", "--no-reasons") == expected


def test_a_published_generator_explains(hub, publish, adapter, generator, base_model, two):
    hub.add("maker/base", base_model)
    publish(generator).ok()
    explained = answers(two, adapter, "--explain", "me/finder")
    assert explained == answers(two, adapter, "--explain", generator) and explained[0]["reason"]


def test_a_missing_gated_foreign_or_unreachable_model_gets_one_message(hub, adapter, two):
    hub.add("me/gated", adapter, gated=True)
    hub.repos["me/other"] = Repo().commit({"adapter_config.json": b"{}"})
    hub.broken_at = "/me/far"
    for name, problem in [
        ("me/absent", "either as a folder or on the Hugging Face Hub"),
        ("me/gated", "is gated"),
        ("me/other", "neither whowhen.json nor config.json"),
        ("me/far", "no copy in the cache"),
    ]:
        whowhen("attribute", two, "--model", name).refused(name, problem)


def test_a_slip_in_a_local_path_fetches_nothing(hub, adapter, two, tmp_path, monkeypatch):
    shutil.copytree(adapter, tmp_path / "checkpoints" / "mine")
    hub.add("checkpoints/mien", adapter)
    monkeypatch.chdir(tmp_path)
    whowhen("attribute", two, "--model", "checkpoints/mien").refused("in the folder", "checkpoints/mien@main")
    assert hub.requests == []
    assert answers(two, "checkpoints/mien@main") == answers(two, "checkpoints/mine")


def test_a_missing_model_is_reported_without_torch(two):
    result = python("-X", "importtime", "-m", "whowhen", "attribute", two, "--model", "me/absent")
    assert "no such model" in result.err and not re.search(r"\| +torch$", result.err, re.MULTILINE)


@pytest.mark.parametrize("name", ["me/finder", pytest.param("maker/base", marks=pytest.mark.slow)])
def test_a_cache_without_room_is_not_blamed_on_the_network(published, two, tmp_path, name):
    # Room for the small files, so that it is the weights that fail.
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)); "
        "from whowhen.cli.app import main; main()"
    )
    result = python("-B", "-c", code, "attribute", two, "--model", name)
    result.refused(tmp_path / "hf" / "hub", "Free some space")
