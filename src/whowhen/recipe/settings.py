"""Recipes: everything that decides a result, checked before any work starts."""

import difflib
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from whowhen.errors import InputError
from whowhen.plugins import is_plugin, plugin_name
from whowhen.recipe.peft_options import checked_option
from whowhen.recipe.trainer_options import checked_trainer_option
from whowhen.strategies import USUAL_STRATEGIES, strategy_name

# The most that a step's number, speaker and separators, or the task's headings, can take.
HEADER_TOKENS = 48
REWARD_NAMES = ("format", "agent", "step", "gated")
QuestionKind = Literal["which_step", "is_error", "which_half"]
QUESTIONS: tuple[QuestionKind, ...] = get_args(QuestionKind)
NO_BASE = "none"  # as a recipe's `model`: a classifier with no language model
EVERY_PROJECTION = "all-linear"
LLAMA_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]

T = TypeVar("T")


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("should name each value once")
    return values


def _model_name(text: str) -> str:
    return NO_BASE if text.strip().lower() == NO_BASE else text


def _reward_name(text: str) -> str:
    if is_plugin(text):
        return plugin_name(text)
    if text.strip().lower() not in REWARD_NAMES:
        raise ValueError(f"should be one of {', '.join(REWARD_NAMES)}, or your own as py:MODULE:FUNCTION")
    return text.strip().lower()


Whole = Annotated[int, BeforeValidator(_no_booleans), Field(ge=0, lt=2**32)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_no_booleans), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(le=1)]
Several = Annotated[
    list[T],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    Field(min_length=1),
    AfterValidator(_distinct),
]
Word = Annotated[T, BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)]
Layers = Annotated[
    Count | None, BeforeValidator(lambda value: None if str(value).lower() == "all" else value)
]
Projection = Word[Annotated[str, Field(min_length=1)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value is None else value
        for key in value:
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                cure = f"Did you mean {near[0]!r}?" if near else f"Use one of {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}. {cure}")
        return value


class TrainerSection(Section):
    """It also takes the options of the config class that receives it."""

    model_config = ConfigDict(extra="allow")
    section: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any, info: ValidationInfo) -> Any:
        # Using an adapter needs no trainer, and the installed one may have dropped an option since.
        if not isinstance(value, dict) or info.context == "stored":
            return {} if value is None else value
        own = cls.model_fields
        return {
            key: item if key in own else checked_trainer_option(cls.section, key, item, own)
            for key, item in value.items()
        }

    def passed_on(self) -> dict[str, Any]:
        return self.model_extra or {}


class InputSettings(Section):
    task_tokens: Annotated[Count, Field(ge=8)] = 96
    step_tokens: Count = 192
    full_steps: Count = 10
    min_step_tokens: Annotated[Count, Field(ge=8)] = 32
    window_tokens: Count = 1024
    most_steps: Count = 130
    likeliest_steps: Annotated[Count, Field(ge=2)] | None = None
    prompt_tokens: Count = 8000
    show_answer: bool = False
    show_instructions: bool = True
    ask_reason: bool = True
    analysis_tokens: Whole = 192
    fix_tokens: Whole = 64
    reason_tokens: Whole = 64
    thinking_tokens: Whole = 0
    raw_template: bool = False
    template: Annotated[str, AfterValidator(plugin_name)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_step_tokens > self.step_tokens:
            raise ValueError(f"min_step_tokens should be at most step_tokens ({self.step_tokens})")
        return self


class HeadSettings(Section):
    layers: Annotated[Several[Count], AfterValidator(sorted)] = [10, 15, 20]
    text_penalties: Several[Positive] = [300.0, 1000.0, 3000.0, 10000.0]
    structure_penalties: Several[Positive] = [10.0, 30.0]
    surroundings_penalties: Several[Positive] = [1.0, 3.0, 10.0, 30.0]
    questions: Several[Word[QuestionKind]] = list(QUESTIONS)
    inner_folds: Annotated[Count, Field(ge=2)] = 4
    signals: bool = True
    signal_penalties: Several[Positive] = [30.0, 100.0, 300.0]
    learning_rate: Number = 0.0


class LoraSettings(Section):
    """All but the first are named as in `peft.LoraConfig`, whose other options pass through."""

    model_config = ConfigDict(extra="allow")

    last_layers: Layers = 4
    r: Count = 8
    lora_alpha: Count = 16
    lora_dropout: Annotated[Number, Field(lt=1)] = 0.0
    target_modules: Several[Projection] = [EVERY_PROJECTION]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value is None else value
        own = cls.model_fields
        return {key: item if key in own else checked_option(key, item, own) for key, item in value.items()}


class TrainingSettings(TrainerSection):
    """All but the first three are named as in `transformers.TrainingArguments`."""

    section = "training"

    batch_tokens: Whole = 0
    validation_share: Annotated[Number, Field(le=0.5)] = 0.0
    keep_best: bool = False
    num_train_epochs: Number = 1.0
    learning_rate: Positive = 5e-4
    gradient_accumulation_steps: Count = 4
    warmup_steps: Whole = 0
    weight_decay: Number = 0.0
    max_grad_norm: Positive = 1.0
    lr_scheduler_type: Word[Literal["linear", "cosine", "constant"]] = "linear"

    @model_validator(mode="after")
    def _validated(self) -> Self:
        if self.keep_best and not self.validation_share:
            raise ValueError("keep_best should go with a validation_share above 0")
        return self


class SftSettings(TrainerSection):
    section = "sft"

    questions: Several[Word[QuestionKind]] = list(QUESTIONS)
    halves_per_log: Count = 1
    search_share: Share = 1.0
    plain_share: Share = 0.1


class GrpoSettings(TrainerSection):
    """All but the first three are named as in `trl.GRPOConfig`, which receives them."""

    section = "grpo"

    rewards: Several[Annotated[str, AfterValidator(_reward_name)]] = ["format", "agent", "step"]
    logs_per_step: Count = 1
    logs_at_once: Whole | None = None
    max_steps: Whole = 0
    num_generations: Annotated[Count, Field(ge=2)] = 4
    max_completion_length: Count | None = None
    learning_rate: Positive = 2e-5
    temperature: Positive = 1.0

    @model_validator(mode="after")
    def _weight_each(self) -> Self:
        weights = self.passed_on().get("reward_weights")
        if isinstance(weights, list) and len(weights) != len(self.rewards):
            raise ValueError(f"reward_weights should hold one number for each of {', '.join(self.rewards)}")
        return self


class ProtocolSettings(Section):
    split: Word[Literal["task", "system"]] = "task"
    labels: Annotated[Several[Whole], AfterValidator(sorted)] | None = None
    draws: Count = 20
    folds: Annotated[Count, Field(ge=2)] = 5
    only_folds: Several[Whole] | None = None
    seeds: Several[Whole] = [0]
    strategies: Several[Annotated[str, AfterValidator(strategy_name)]] = list(USUAL_STRATEGIES)
    tested: Several[str] | None = None
    never_trained: Several[str] | None = None
    shuffle_text: bool = False
    estimate: bool = False

    @model_validator(mode="after")
    def _folds_exist(self) -> Self:
        if self.labels and (self.split != "task" or self.only_folds or len(self.seeds) > 1):
            raise ValueError(
                "labels should go with one seed, no only_folds and split=task: it has draws instead"
            )
        if self.split == "task" and max(self.only_folds or [0]) >= self.folds:
            raise ValueError(f"only_folds should be from 0 to {self.folds - 1}")
        if self.only_folds and len(self.seeds) > 1:
            raise ValueError("only_folds should go with one seed, because each seed has its own folds")
        return self


class Hardware(Section):
    device: Word[Literal["auto", "cpu", "cuda"]] = "auto"
    dtype: Word[Literal["auto", "float32", "bfloat16"]] = "auto"
    quantization: Annotated[Word[Literal["none", "nf4", "int8"]], BeforeValidator(lambda v: v or "none")] = (
        "none"
    )
    deepspeed: Annotated[str, Field(min_length=1)] | None = None
    activation_checkpointing: bool | None = None


class MonitorSettings(Section):
    """Named as in `transformers.TrainingArguments`, which receives them."""

    save_steps: Count = 10
    eval_steps: Count = 10
    report_to: Several[Word[str]] | None = None


class Recipe(Section):
    kind: Word[Literal["classifier", "generator"]] = "classifier"
    model: Annotated[str, Field(min_length=1), AfterValidator(_model_name)]
    revision: str | None = None
    data: str | Several[str] | None = None
    test_data: str | Several[str] | None = None
    labels: Several[str] | None = None
    training_labels: Several[str] | None = None
    start: Annotated[str, Field(min_length=1)] | None = None
    input: InputSettings = InputSettings()
    head: HeadSettings = HeadSettings()
    lora: LoraSettings = LoraSettings()
    training: TrainingSettings = TrainingSettings()
    sft: SftSettings = SftSettings()
    grpo: GrpoSettings = GrpoSettings()
    protocol: ProtocolSettings = ProtocolSettings()
    hardware: Hardware = Hardware()
    monitor: MonitorSettings = MonitorSettings()

    @model_validator(mode="after")
    def _classifier_fits(self) -> Self:
        if self.kind != "classifier" and not self.has_base:
            raise ValueError("model should name a chat model for a generator. `none` is for classifiers")
        if self.kind != "classifier":
            return self
        if self.input.template:
            raise ValueError("input.template should be unset for a classifier, which reads no prompt")
        if self.input.thinking_tokens:
            raise ValueError("input.thinking_tokens should be 0 for a classifier, which writes no text")
        if self.grpo.max_steps:
            raise ValueError("grpo.max_steps should be 0 for a classifier. GRPO needs `kind: generator`")
        settings = self.input
        needed = settings.task_tokens + settings.step_tokens + 2 * HEADER_TOKENS
        if settings.show_answer:
            needed += settings.task_tokens
        if settings.window_tokens < needed:
            raise ValueError(
                f"input.window_tokens should be at least {needed}, to hold the task and one step"
            )
        if (self.lora.last_layers or 0) > self.head.layers[-1]:
            raise ValueError(
                f"lora.last_layers should be at most the top of head.layers ({self.head.layers[-1]})"
            )
        return self

    @model_validator(mode="after")
    def _one_way_to_test(self) -> Self:
        splitting = {"split", "labels", "only_folds", "tested", "never_trained"}
        changed = self.protocol.model_dump(include=splitting, exclude_defaults=True)
        keys = [f"protocol.{key}" for key in changed]
        if self.training_labels:
            keys.append("training_labels")
        if self.test_data and keys:
            raise ValueError(f"{keys[0]} should go with test_data=null, because it tests on part of the data")
        return self

    @property
    def has_base(self) -> bool:
        return self.model != NO_BASE

    def plugins(self) -> list[str]:
        names = [self.input.template or "", *self.grpo.rewards, *self.protocol.strategies]
        return list(filter(is_plugin, names))

    def record(self) -> dict[str, Any]:
        """What results and adapters store. They identify their data by its hash, not by its path."""
        paths = {"data", "test_data", "labels", "training_labels", "start"}
        return self.model_dump(mode="json", exclude=paths)

    def deciding(self) -> dict[str, Any]:
        """The settings that can change a result by more than rounding."""
        record = self.record()
        del record["monitor"]
        if self.training.keep_best:
            record["eval_steps"] = self.monitor.eval_steps
        return record | {"hardware": self.hardware.model_dump(include={"dtype", "quantization"})}


def check_recipe(settings: Any, source: str, stored: bool = False) -> Recipe:
    try:
        return Recipe.model_validate(settings, context="stored" if stored else None)
    except ValidationError as error:
        first = error.errors()[0]
        place = ", key " + ".".join(map(str, first["loc"])) if first["loc"] else ""
        problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        if first["type"] == "missing":
            problem = "missing. Name a Hub id or a folder, as in `model: Qwen/Qwen2.5-0.5B-Instruct`"
        elif first["type"] == "model_type":
            problem = "should hold `key: value` settings"
        elif not isinstance(first["input"], dict) and first["input"] is not None:
            problem += f" (got {first['input']!r})"
        raise InputError(f"{source}{place}: {problem}{'' if problem.endswith('?') else '.'}") from None
