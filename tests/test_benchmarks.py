import json
import math
import runpy
import sys
from dataclasses import astuple

import pytest
import torch
from layer_clock import layer_clock
from support import ROOT, python
from tensors import fake_tensors
from torch.utils.flop_counter import FlopCounterMode

from whowhen import read_logs
from whowhen.recipe.settings import EVERY_PROJECTION, LLAMA_PROJECTIONS
from whowhen.recipe.yaml_files import load_recipe

SCRIPT = ROOT / "scripts" / "benchmark_gpu.py"


@pytest.fixture
def measured(monkeypatch, capsys):
    """A script's figures, by a clock that makes them known in advance."""

    def run(script, *options):
        monkeypatch.setattr(sys, "argv", [script, *map(str, options)])
        with layer_clock():
            runpy.run_path(str(ROOT / "scripts" / script), run_name="__main__")
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def gpu_benchmark(benchmark, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went to the network"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def run(part):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), "--tiny", "--steps", "1", "--part", part])
        benchmark["main"]()

    return run


@pytest.mark.slow
def test_the_gpu_benchmark_trains_each_recipe_and_checks_its_estimate(
    gpu_benchmark, benchmark, monkeypatch, capsys
):
    own, estimates, shares = benchmark["main"].__globals__, [], iter([1, 1.19, 2.5, 0.5])
    monkeypatch.setitem(
        own, "astuple", lambda memory: estimates.append(sum(astuple(memory))) or astuple(memory)
    )
    monkeypatch.setitem(own, "peak_bytes", lambda _: estimates[-1] * next(shares))
    with pytest.raises(SystemExit, match=r"estimate: grpo, qlora\."):
        gpu_benchmark("recipes")
    _, *rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(row["recipe"], row["grpo_steps"], row["quantization"]) for row in rows] == [
        ("classifier", 0, "none"),
        ("sft", 0, "none"),
        ("grpo", 1, "none"),
        ("qlora", 0, "nf4"),
    ]
    assert all(row["supervised_steps"] for row in rows)


@pytest.mark.slow
def test_the_evidence_benchmark_counts_the_steps_that_it_times():
    arguments = ("--data", "sample", "--long-steps", 40, "--repeats", 1)
    result = json.loads(python(ROOT / "scripts" / "benchmark_evidence.py", *arguments).ok().out)
    assert result["steps"] == sum(len(log.steps) for log in read_logs("sample"))
    assert (result["logs"], result["long_log"]["steps"]) == (72, 40)


@pytest.mark.slow
def test_the_gpu_benchmark_times_our_passes_and_stock_ones(gpu_benchmark, capsys):
    with layer_clock():
        gpu_benchmark("passes")
    about, *rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert about["device"] == "cpu"
    # Stock passes 28 layers, and our classifier stops after 19.
    rates = [[row[loop]["tokens_per_second"] for loop in ("whowhen", "stock")] for row in rows]
    assert rates == [[52.6, 35.7], [35.7, 35.7]]
    assert [(row["kind"], row["times_stock"]) for row in rows] == [("classifier", 1.47), ("generator", 1)]
    assert all(math.isfinite(row[loop]["loss"]) for row in rows for loop in ("whowhen", "stock"))
    assert rows[1]["whowhen"]["loss"] == pytest.approx(rows[1]["stock"]["loss"], abs=0.01)


def test_the_scale_benchmark_builds_a_log_ten_times_as_long(measured, adapter, data):
    short, long = measured("benchmark_scale.py", "--data", data, "--model", adapter)["logs"]
    assert (short["steps"], long["steps"]) == (12, 120)
    for log in (short, long):  # each token passes three layers once
        assert log["seconds"] == pytest.approx(0.003 * log["tokens"], abs=0.01)


def test_the_reading_benchmarks_inputs_are_read_whole(tmp_path, caplog):
    script = runpy.run_path(str(ROOT / "scripts" / "benchmark_reading.py"))
    counts = {"labelled_lines": 200, "file_each": 200, "table": 200, "rotated_traces": 120, "claude_code": 9}
    for name, steps in counts.items():
        (folder := tmp_path / name).mkdir()
        script[name](folder, 20)
        assert script["cost"](folder)["steps"] == steps
    assert not caplog.records


@pytest.mark.slow
def test_the_cpu_benchmark_measures_every_figure(measured, adapter, data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    # Two stand-ins for runtimes: stock layers run twice, and once with a wrong result.
    peers = {
        "torch": lambda layers, _: {
            "slow": lambda ids: (layers(ids) + layers(ids)) / 2,
            "wrong": lambda ids: -layers(ids),
        }
    }
    monkeypatch.setattr("cpu_peers.PEERS", peers)
    models = ("--model", adapter, "--dtype", "float32")
    result = measured("benchmark_cpu.py", "--data", data, *models, "--logs", 8, "--repeats", 1)
    # Stock passes all 4 layers. We read 3 unless they are cached, and training passes the tuned one.
    ours, slow = (result["attribution"]["runtimes"][name] for name in ("whowhen float32", "slow"))
    assert (result["attribution"]["seconds_of_a_stock_pass"], slow["tokens_per_second"]) == (8.19, 167)
    assert ours["error"] < 1e-3 and ours["best_faithful_peer"] == "slow"
    tokens = result["attribution"]["tokens"] / result["attribution"]["logs"]
    assert ours["share_of_a_stock_pass"] == pytest.approx(3 * tokens / (4 * 2048), abs=0.01)
    assert ours["times_that_peer"] == 2
    rates = result["training"]["tokens_per_second"]
    assert 250 <= rates.pop("first") < 270 and rates == {"cached": 1000, "stock": 250}
    assert result["training"]["cached_times_stock"] == 4
    assert set(result["cold_start"]["seconds"]) == {"attribute", "load_base"}


def test_the_gpu_benchmark_has_the_recipes_settings(benchmark):
    classifier, generator = (load_recipe(f"{name}-qwen2.5-7b") for name in ("classifier", "sft"))
    assert benchmark["READ_LAYERS"] == classifier.head.layers
    assert (benchmark["TUNED_LAYERS"], None) == (classifier.lora.last_layers, generator.lora.last_layers)
    for recipe in (classifier, generator):
        assert benchmark["LORA"] == recipe.lora.model_dump(include=set(benchmark["LORA"])) | {
            "target_modules": LLAMA_PROJECTIONS
        }
        assert recipe.lora.target_modules == [EVERY_PROJECTION]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["our_classifier", "our_generator"])
def test_the_gpu_benchmark_counts_the_work_as_torch_does(benchmark, name, monkeypatch):
    monkeypatch.setitem(benchmark[name].__globals__, "LAYERS", 8)  # the generator's, which are all alike
    shape, tokens = benchmark["SHAPE"], 1024
    with fake_tensors():
        loop = benchmark[name](shape, list(range(tokens)), torch.device("cpu"))
        loop.model.activation_checkpointing_disable()
        with FlopCounterMode(display=False) as counter:
            loop.backward()
    assert benchmark["flops"](loop, shape, tokens) == pytest.approx(counter.get_total_flops(), rel=0.03)
