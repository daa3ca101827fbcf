"""What every command's parsing shares."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

from typer.core import TyperCommand, TyperOption

from whowhen.errors import InputError
from whowhen.masking.messages import mask_messages
from whowhen.masking.runs import Masking


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option. The parser would keep only its last value, and so drop data."""
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise InputError(f"{option.opts[0]}: given {count} times, but takes one value. Keep one.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        mask_messages(Masking.of(ctx.params.get("mask") or None, off=ctx.params.get("no_mask", False)))
        return super().invoke(ctx)


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give each field of a dataclass parameter its own flag, so that commands can share a group of flags."""
    parameters, groups = list[inspect.Parameter](), {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def with_groups(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    by_keyword = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    with_groups.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_groups
