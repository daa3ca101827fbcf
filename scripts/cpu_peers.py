"""A classifier's layers under other runtimes, for benchmark_cpu.py. They need the `benchmark` extra."""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AutoModel
from transformers.integrations.sdpa_attention import repeat_kv

from whowhen.models.backbone.base_model import load_config
from whowhen.recipe.settings import Recipe
from whowhen.runtime import processor

Runtime = Callable[[Tensor], Any]  # from ids [1, tokens] to the states that are read [tokens, width]


def _causal(module: Any, query: Tensor, key: Tensor, value: Tensor, _: None, **options: Any) -> Any:
    """With no mask to export, a runtime can use its fused attention."""
    key, value = (repeat_kv(part, module.num_key_value_groups) for part in (key, value))
    mixed = scaled_dot_product_attention(query, key, value, is_causal=True, scale=options["scaling"])
    return mixed.transpose(1, 2), None


class Layers(nn.Module):
    """Stock transformers in fp32, up to the last layer that is read, with the adapter's LoRA merged."""

    def __init__(self, folder: str, recipe: Recipe) -> None:
        super().__init__()
        AttentionInterface.register("causal", _causal)
        base = AutoModel.from_pretrained(
            recipe.model, revision=recipe.revision, config=load_config(recipe), dtype=torch.float32
        )
        base.config._attn_implementation = "causal"
        self.model = PeftModel.from_pretrained(base, folder).merge_and_unload().requires_grad_(False)
        self.read_layers = recipe.head.layers
        # A table, because a runtime in bf16 would round the positions and their angles.
        self.cos, self.sin = base.rotary_emb(torch.zeros(1), torch.arange(recipe.input.window_tokens)[None])
        self.eval()

    def forward(self, ids: Tensor) -> Tensor:
        states, read = self.model.embed_tokens(ids), []
        rotation = self.cos[:, : ids.shape[1]], self.sin[:, : ids.shape[1]]
        for number, layer in enumerate(self.model.layers, 1):
            states = layer(states, position_embeddings=rotation)
            if number in self.read_layers:
                read.append(states[0])
        return torch.cat(read, 1)


_EXAMPLE = torch.arange(8)[None]


def openvino(layers: Layers, _: Path) -> dict[str, Runtime]:
    sys.modules["openvino_telemetry"] = None  # or it reports each import and conversion
    import openvino as ov

    with warnings.catch_warnings(action="ignore"):  # of tracing
        model, core = ov.convert_model(layers, example_input=_EXAMPLE, input=[[1, -1]]), ov.Core()
    dtypes = {"float32": "f32"} | ({"bfloat16": "bf16"} if processor.fast_bf16() else {})
    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that the other runtimes use too
    }
    compiled = {
        f"openvino {name}": core.compile_model(model, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint})
        for name, hint in dtypes.items()
    }
    return {name: lambda ids, own=own: own(ids.numpy())[0] for name, own in compiled.items()}


def onnxruntime(layers: Layers, scratch: Path) -> dict[str, Runtime]:
    """In fp32 only, as it has no bf16 products on x86."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    ort.disable_telemetry_events()
    path, shapes = scratch / "layers.onnx", {"input_names": ["ids"], "dynamic_axes": {"ids": {1: "tokens"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(layers, (_EXAMPLE,), path, dynamo=False, opset_version=18, **shapes)
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return {"onnxruntime float32": lambda ids: session.run(None, {"ids": ids.numpy()})[0]}


PEERS = {"openvino": openvino, "onnxruntime": onnxruntime}
