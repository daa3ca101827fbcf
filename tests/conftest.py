import gc
import os
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from fake_server import FakeServer
from hypothesis import HealthCheck, settings
from support import KEY, ROOT, make_model, marked_records, whowhen, write_rows

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
# Tiny models gain nothing from threads, and lose a lot to them on a busy machine.
os.environ["OMP_NUM_THREADS"] = "1"
# Downloaded models stay where they are, though each test gets another XDG_CACHE_HOME.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser())
)
_DATA = os.environ.get("WHOWHEN_DATA")
gc.set_threshold(100_000)  # as the command does, and before the test files import torch

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("training", "evaluation", "tests"))


@pytest.fixture(scope="module", autouse=True)
def unswept_libraries():
    """Each training ends by collecting garbage, and sweeping the libraries takes longer than a tiny one."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    if not _DATA:
        pytest.skip("WHOWHEN_DATA does not name the folder that holds who_and_when/")
    return Path(_DATA).resolve()


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, base_model):
    """Its budget is small enough that steps are cut and logs span several windows."""
    path = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    settings = {
        "model": str(base_model),
        "input": {
            "task_tokens": 16,
            "step_tokens": 24,
            "full_steps": 6,
            "min_step_tokens": 8,
            "window_tokens": 160,
            # A random model never ends a line, so each is as long as it may be.
            "analysis_tokens": 14,
            "fix_tokens": 4,
            "reason_tokens": 14,
        },
        "head": {"layers": [1, 3], "text_penalties": [1, 100], "structure_penalties": [10], "inner_folds": 2},
        "lora": {"last_layers": 1, "r": 2},
        "training": {"learning_rate": 0.003},
        "sft": {"plain_share": 0},
        "protocol": {"folds": 3},
        "hardware": {"dtype": "float32"},
    }
    path.write_text(yaml.safe_dump(settings))
    return path


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "logs.jsonl", marked_records())


@pytest.fixture(scope="session")
def adapter(tmp_path_factory, recipe, data):
    folder = tmp_path_factory.mktemp("trained") / "adapter"
    whowhen("train", recipe, "--data", data, "--out", folder).ok()
    return folder


@pytest.fixture(scope="session")
def cutter(recipe):
    from whowhen.models.backbone.base_model import load_tokenizer
    from whowhen.models.budget import Cutter
    from whowhen.recipe.yaml_files import load_recipe

    loaded = load_recipe(str(recipe))
    return Cutter(load_tokenizer(loaded), loaded.input)


@pytest.fixture(scope="session")
def generator_recipe(tmp_path_factory, recipe):
    path = tmp_path_factory.mktemp("recipe") / "generator.yaml"
    changes = {
        "kind": "generator",
        "lora": {"last_layers": 2, "r": 8},
        "training": {"learning_rate": 0.02, "gradient_accumulation_steps": 2},
    }
    path.write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | changes))
    return path


@pytest.fixture(scope="session")
def generator(tmp_path_factory, generator_recipe, data):
    folder = tmp_path_factory.mktemp("trained") / "generator"
    assert whowhen("train", generator_recipe, "--data", data, "--out", folder).ok().out == ""
    return folder


@pytest.fixture(scope="session")
def benchmark():
    return runpy.run_path(str(ROOT / "scripts" / "benchmark_gpu.py"))


@pytest.fixture(autouse=True)
def no_real_server(tmp_path_factory):
    """No test may reach a paid server or the user's own files, whatever the shell has set."""
    prefixes = ("PHOENIX", "LANGFUSE", "WHOWHEN_DATA")
    kept = {
        name: own for name, own in os.environ.items() if not ("OPENAI" in name or name.startswith(prefixes))
    }
    # Port 0 can never be connected to.
    own = {"OPENAI_BASE_URL": "http://127.0.0.1:0/v1", "NO_PROXY": f"127.0.0.1,{kept.get('NO_PROXY', '')}"}
    own |= dict.fromkeys(("PHOENIX_ENDPOINT", "LANGFUSE_BASE_URL"), "http://127.0.0.1:0")
    own["PHOENIX_DISCOVER_CONFIG"] = "false"
    own["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")
    with patch.dict(os.environ, kept | own, clear=True):
        yield


@pytest.fixture
def server(no_real_server, tmp_path):
    with FakeServer() as running:
        os.environ.update(
            OPENAI_BASE_URL=f"{running.url}/v1", OPENAI_API_KEY=KEY, XDG_CACHE_HOME=str(tmp_path / "cache")
        )
        yield running
        running.shutdown()
