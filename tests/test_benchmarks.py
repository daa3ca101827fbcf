import json
import math

import pytest
import torch
from support import ROOT, python
from tensors import fake_tensors
from torch.utils.flop_counter import FlopCounterMode

from whowhen.recipe_files import load_recipe

SCRIPT = ROOT / "scripts" / "benchmark_gpu.py"
OTHERS = [
    "bitsandbytes",
    "datasets",
    "deepspeed",
    "evaluate",
    "kernels",
    "matplotlib",
    "openai",
    "pydantic",
    "trl",
]


def test_the_gpu_benchmark_runs_offline_without_the_other_libraries():
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({OTHERS})); "
        f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    )
    about, *rows = python("-c", code, "--tiny", "--steps", "1", HF_HUB_OFFLINE="1").rows()
    assert about["matrix_tflops"] > 0
    assert [row["kind"] for row in rows] == ["classifier", "generator"]
    for row in rows:
        ours, stock = row["whowhen"], row["stock"]
        assert row["times_stock"] == round(ours["tokens_per_second"] / stock["tokens_per_second"], 2)
        assert math.isfinite(ours["loss"]) and math.isfinite(stock["loss"])
    assert rows[1]["whowhen"]["loss"] == pytest.approx(rows[1]["stock"]["loss"], abs=0.01)


def test_the_scale_benchmark_builds_a_log_ten_times_as_long(adapter, data):
    result = python(ROOT / "scripts" / "benchmark_scale.py", "--data", data, "--model", adapter).ok()
    assert [log["steps"] for log in json.loads(result.out)["logs"]] == [12, 120]


def test_the_cpu_benchmark_measures_every_figure(adapter, data):
    options = ("--data", data, "--model", adapter, "--logs", 6, "--repeats", 1, "--dtype", "float32")
    result = json.loads(python(ROOT / "scripts" / "benchmark_cpu.py", *options).ok().out)
    rates = result["tokens_per_second"]
    assert result["logs"] == 6 and len(rates) == 6 and min(rates.values()) > 0
    assert result["attribution_times_stock"] == pytest.approx(
        rates["attribution"] / rates["stock_pass"], abs=0.01
    )


def test_the_gpu_benchmark_has_the_recipes_settings(benchmark):
    classifier, generator = (load_recipe(f"{name}-qwen2.5-7b") for name in ("classifier", "sft"))
    assert benchmark["READ_LAYERS"] == classifier.head.layers
    assert (benchmark["TUNED_LAYERS"], None) == (classifier.lora.last_layers, generator.lora.last_layers)
    for recipe in (classifier, generator):
        assert benchmark["LORA"] == recipe.lora.model_dump(include=set(benchmark["LORA"]))


@pytest.mark.parametrize("name", ["our_classifier", "our_generator"])
def test_the_gpu_benchmark_counts_the_work_as_torch_does(benchmark, name):
    shape, tokens = benchmark["SHAPE"], 1024
    with fake_tensors():
        loop = benchmark[name](shape, list(range(tokens)), torch.device("cpu"))
        loop.model.activation_checkpointing_disable()
        with FlopCounterMode(display=False) as counter:
            loop.backward()
    assert benchmark["flops"](loop, shape, tokens) == pytest.approx(counter.get_total_flops(), rel=0.03)
