import shutil

import pytest
from fake_hub import Repo

# The three clauses that are read, in the words and with the line breaks that Meta's files have.
LICENCE = """you shall (B) prominently display “{credit}” on a related website. You shall also
include “{start}” at the beginning of any such AI
model name. You must retain the following attribution notice within a “Notice” text file
distributed as a part of such copies: “Llama 9 is licensed under a made-up
licence.”"""
NEWER = LICENCE.format(credit="Built with Llama", start="Llama").encode()
BASE = ("--base-model", "meta-llama/Llama-3.2-1B-Instruct")


@pytest.mark.parametrize(
    ("file", "credit", "start"),
    [("LICENSE.txt", "Built with Llama", "Llama"), ("LICENSE", "Built with Meta Llama 3", "Llama 3")],
)
def test_a_llama_is_published_on_its_licences_terms(hub, publish, adapter, file, credit, start):
    licence = LICENCE.format(credit=credit, start=start).encode()
    hub.repos[BASE[1]] = Repo().commit({file: licence, "model.safetensors": b"large"})
    name = f"me/{start.replace(' ', '-')}-finder"
    publish(adapter, *BASE).refused("--repo", f"starts with {start!r}", name)
    assert list(hub.repos) == [BASE[1]]
    publish(adapter, *BASE, "--repo", name).ok()
    files = hub.repos[name].files
    assert files["LICENSE"] == licence
    assert files["Notice"] == b"Llama 9 is licensed under a made-up licence.\n"
    assert f"\n**{credit}**\n" in files["README.md"].decode()
    assert not [line for line in hub.requests if "/resolve/" in line and "safetensors" in line]


def test_a_licence_is_taken_from_a_folder_and_a_llama_without_one_is_refused(
    hub, publish, adapter, base_model, tmp_path
):
    copy, base = shutil.copytree(adapter, tmp_path / "copy"), shutil.copytree(base_model, tmp_path / "base")
    (copy / "whowhen.json").write_text(
        (copy / "whowhen.json").read_text().replace(str(base_model), str(base))
    )
    (copy / "LICENSE").write_text("Something else.")
    hub.repos[BASE[1]] = Repo().commit({"config.json": b"{}"})
    command = (copy, *BASE, "--repo", "me/llama-finder", "--dry-run")
    publish(*command).refused(BASE[1], "without Llama's licence", copy)
    hub.requests.clear()
    for folder in (base, copy):
        (folder / "LICENSE").write_bytes(NEWER)
        publish(*command, "--out", tmp_path / f"from-{folder.name}").ok()
        assert (tmp_path / f"from-{folder.name}" / "LICENSE").read_bytes() == NEWER
        (folder / "LICENSE").unlink()
    assert hub.requests == []


def test_a_model_that_only_shares_llamas_architecture_has_no_such_terms(hub, publish, adapter):
    listed = publish(adapter, "--base-model", "TinyLlama/TinyLlama-1.1B-Chat-v1.0", "--dry-run").ok().out
    assert "LICENSE" not in listed and hub.requests == []
