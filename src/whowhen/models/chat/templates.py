"""A model's chat template, made to end where its answer or its thought starts, and to be the same every day.

The changes are written into the template, so that prompts, TRL and the server of an export all follow them.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from whowhen.models.budget import Cutter
from whowhen.recipe.settings import InputSettings

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class Markup:
    """How a family of models sets its thought apart from its answer."""

    start: str
    end: str
    closing: str  # from the thought's last word to the answer's first
    answer: str = ""  # what starts an answer that has no thought


_THINK = Markup("<think>", "</think>", "\n</think>\n\n")
_FINAL = "<|channel|>final<|message|>"
_HARMONY = Markup("<|channel|>analysis<|message|>", "<|end|>", f"<|end|><|start|>assistant{_FINAL}", _FINAL)

# It hides transformers' clock. The day is the one that Llama's templates write where there is none.
_FIXED_DATE = (
    "{%- macro strftime_now(format) %}{{ format | replace('%Y', '2024') | replace('%m', '07') "
    "| replace('%b', 'Jul') | replace('%B', 'July') | replace('%d', '26') }}{% endmacro %}"
)
_PROBE = "whowhen's question"


def markup(cutter: Cutter) -> Markup:
    return _markup(cutter.tokenizer.get_chat_template())


def _markup(template: str) -> Markup:
    return _HARMONY if "<|channel|>analysis" in template else _THINK


def _ending(turn: str, marks: Markup, thinks: bool) -> str:
    """Return what the start of the model's turn still lacks."""
    is_open = marks.start in turn.rpartition(marks.end)[2]
    if thinks and is_open:
        return ""
    if thinks:
        return f"{marks.start}\n" if marks is _THINK else marks.start
    if is_open:
        return marks.closing if turn.endswith("\n") else f"\n{marks.closing}"
    return "" if turn.endswith(marks.answer) else marks.answer


@lru_cache(maxsize=4)
def _adapted(tokenizer: "PreTrainedTokenizerBase", template: str, thinks: bool, raw: bool) -> str:
    if "enable_thinking" in template:
        template = f"{{%- set enable_thinking = {str(thinks).lower()} %}}{template}"
    if raw and not thinks:
        return template
    if "strftime_now" in template:
        template = _FIXED_DATE + template
    probe = tokenizer.apply_chat_template(
        [{"role": "user", "content": _PROBE}],
        chat_template=template,
        tokenize=False,
        add_generation_prompt=True,
    )
    if ending := _ending(str(probe).rpartition(_PROBE)[2], _markup(template), thinks):
        # Jinja drops a template's last line end, which would no longer be the last.
        return (
            template.removesuffix("\n") + f"{{% if add_generation_prompt %}}{{{{ {ending!r} }}}}{{% endif %}}"
        )
    return template


def chat_template(tokenizer: "PreTrainedTokenizerBase", settings: InputSettings) -> str:
    thinks = bool(settings.thinking_tokens)
    return _adapted(tokenizer, tokenizer.get_chat_template(), thinks, settings.raw_template)
