"""How the model families differ, for code that runs their layers itself."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel


@dataclass(frozen=True)
class Family:
    causal: bool = True
    embedding: str = "embed_tokens"  # the module from ids to the first layer's input
    rotates_by_layer_type: bool = False


# By `model_type`. In these only attention mixes tokens, and `packing` knows each kind of it.
FAMILIES = {
    **dict.fromkeys(("llama", "mistral", "phi3", "smollm3", "gemma2"), Family()),
    **dict.fromkeys(("gemma3", "gemma3_text"), Family(rotates_by_layer_type=True)),
    **dict.fromkeys(("qwen2", "qwen3", "qwen3_moe"), Family()),
    **dict.fromkeys(("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"), Family()),
    "modernbert": Family(causal=False, embedding="embeddings", rotates_by_layer_type=True),
}


def is_causal(config: Any) -> bool:
    """Whether a token's states depend on no later token."""
    both_ways = getattr(config.get_text_config(), "use_bidirectional_attention", False)
    return FAMILIES.get(config.model_type, Family()).causal and not both_ways


def recurrent_layers(config: Any) -> int:
    """How many layers keep one running state, in place of each token's key and value."""
    return list(getattr(config.get_text_config(), "layer_types", None) or []).count("linear_attention")


def steady_positions(config: Any) -> int:
    """The most tokens that get the same rotations however many follow. Phi-3 rescales all past it."""
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    rescaled = rope.get("rope_type") == "longrope"
    return int(rope["original_max_position_embeddings"] if rescaled else text.max_position_embeddings)


def text_model(model: PreTrainedModel) -> nn.Module:
    """The module that holds the text's layers, without a vocabulary head or a vision tower."""
    text: nn.Module = getattr(model.base_model, "language_model", model.base_model)
    return text


def embed(model: PreTrainedModel, ids: Tensor) -> Tensor:
    states: Tensor = text_model(model).get_submodule(FAMILIES[model.config.model_type].embedding)(ids)
    return states


def rotations(model: PreTrainedModel, states: Tensor, places: Tensor) -> list[Any]:
    """Each layer's position embeddings."""
    config, rotary = model.config.get_text_config(), text_model(model).get_submodule("rotary_emb")
    if not FAMILIES[model.config.model_type].rotates_by_layer_type:
        return [rotary(states, places)] * int(config.num_hidden_layers)
    by_type = {kind: rotary(states, places, kind) for kind in dict.fromkeys(config.layer_types)}
    return [by_type[kind] for kind in config.layer_types]
