import os

import pytest
import torch
from fake_hub import TOKEN, FakeHub
from huggingface_hub import constants, hf_api, set_client_factory
from huggingface_hub.utils._http import default_client_factory
from support import DIAGNOSED, marked_records, whowhen, write_rows
from transformers.utils import hub as transformers_hub

from whowhen import write_logs


@pytest.fixture(autouse=True)
def hub(no_real_server, monkeypatch, tmp_path):
    """The Hub, with an empty cache and a token, for this process and those that it starts."""
    with FakeHub() as running:
        home = tmp_path / "hf"
        os.environ.update(HF_ENDPOINT=running.url, HF_TOKEN=TOKEN, HF_HOME=str(home), HF_HUB_DISABLE_XET="1")
        os.environ.update(HF_HUB_CACHE=str(home / "hub"), HF_HUB_OFFLINE="0")
        # The libraries read the environment once, on import.
        for name, value in {
            "ENDPOINT": running.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": running.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", running.url)
        monkeypatch.setattr(transformers_hub, "_hf_api", None)

        def only_here(request):
            if not str(request.url).startswith(f"{running.url}/"):
                pytest.fail(f"a request for {request.url}")

        def client():
            own = default_client_factory()
            own.event_hooks["request"].insert(0, only_here)
            return own

        set_client_factory(client)
        yield running
        set_client_factory(default_client_factory)
        running.shutdown()


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    """Merged and separate weights round differently in bf16, which some processors would choose."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


@pytest.fixture
def two(tmp_path):
    return write_rows(tmp_path / "two.jsonl", marked_records(1))


@pytest.fixture(scope="session")
def diagnosed(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "diagnosed.jsonl"
    write_logs(DIAGNOSED, path)
    return path


@pytest.fixture(scope="session")
def writers(tmp_path_factory, generator_recipe, diagnosed):
    """Generators that know two diagnoses by heart, by their base's quantization. Others write noise."""
    full, qlora = (tmp_path_factory.mktemp("trained") / name for name in ("full", "qlora"))
    command = ("train", generator_recipe, "--data", diagnosed, "lora.last_layers=4", "lora.r=16")
    command += ("sft.questions=which_step", "monitor.save_steps=1000")
    command += ("input.analysis_tokens=32", "input.fix_tokens=32")
    whowhen(*command, "--out", full, "training.num_train_epochs=80", "training.learning_rate=0.01").ok()
    again = ("--from", full, "training.num_train_epochs=20", "training.learning_rate=0.003")
    whowhen(*command, "--out", qlora, *again, "hardware.quantization=nf4").ok()
    return {"none": full, "nf4": qlora}


@pytest.fixture
def publish():
    def run(adapter, *options):
        defaults = {"--repo": "me/finder", "--base-model": "maker/base"}
        unset = [part for pair in defaults.items() if pair[0] not in options for part in pair]
        return whowhen("publish", adapter, *unset, *options)

    return run
