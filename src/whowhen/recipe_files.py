"""Recipes as YAML: built-in names, `extends`, hardware files and overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from whowhen.bundled import RECIPES
from whowhen.errors import InputError, gist
from whowhen.files import read_text
from whowhen.recipe import Hardware, Recipe, check_recipe

Settings = dict[str, Any]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would silently keep the last of two equal keys.
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} appears twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or gist(error)
        raise InputError(f"{source}{place}: broken YAML ({problem}). Repair it.") from None


def _override(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(
            f"{override!r} is not an override. Write KEY=VALUE, as in training.num_train_epochs=2, "
            "or put --data before a path."
        )
    *sections, name = key.strip().split(".")
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    settings[name] = _parse_yaml(value, override)


def _files(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((RECIPES / folder).glob("[!_]*.yaml"))}


def built_in() -> dict[str, list[Path]]:
    """Each name's files. Every objective goes with every model."""
    objectives, models = _files("objectives"), _files("models")
    return {name: [path] for name, path in _files(".").items()} | {
        f"{objective}-{model}": [objectives[objective], models[model]]
        for objective in objectives
        for model in models
    }


def _merged(under: Settings, over: Settings) -> Settings:
    def value(key: str) -> Any:
        both = isinstance(under.get(key), dict) and isinstance(over[key], dict | None)
        return _merged(under[key], over[key] or {}) if both else over[key]

    return under | {key: value(key) for key in over}


def _read(path: Path) -> Settings:
    settings = _parse_yaml(read_text(path), str(path)) or {}
    if not isinstance(settings, dict):
        raise InputError(f"{path}: should hold `key: value` settings.")
    return settings


def _settings(name: str, children: tuple[Path, ...] = ()) -> Settings:
    """A recipe's settings, laid over those of the recipe that it extends."""
    beside = children[-1].parent if children else Path()
    settings: Settings = {}
    for path in built_in().get(name.strip().lower(), [beside / Path(name).expanduser()]):
        place = f"{children[-1]}, key extends: " if children else ""
        if not path.is_file():
            raise InputError(
                f"{place}{name}: no such recipe. Pass a YAML file, one of {', '.join(_files('.'))}, or "
                f"{{{','.join(_files('objectives'))}}}-{{{','.join(_files('models'))}}}."
            )
        if any(path.samefile(child) for child in children):
            raise InputError(f"{place}{name} leads back to this file. Remove one `extends`.")
        own = _read(path)
        if parent := own.pop("extends", None):
            own = _merged(_settings(str(parent), (*children, path)), own)
        settings = _merged(settings, own)
    return settings


def _hardware_settings(name: str) -> Settings:
    files = _files("hardware")
    path = files.get(name.strip().lower(), Path(name))
    if not path.is_file():
        raise InputError(f"{name}: no such hardware. Pass a YAML file or one of {', '.join(files)}.")
    return {"hardware": _read(path)}


def load_hardware(name: str) -> Hardware:
    return check_recipe({"model": "any", **_hardware_settings(name)}, name).hardware


def load_recipe(name_or_path: str, overrides: Sequence[str] = (), hardware: str | None = None) -> Recipe:
    settings = _settings(name_or_path)
    if hardware:
        load_hardware(hardware)  # so that a fault in that file is named as its own
        settings = _merged(settings, _hardware_settings(hardware))
    for override in overrides:
        _override(settings, override)
    recipe = check_recipe(settings, f"{name_or_path} with its overrides" if overrides else name_or_path)
    if (folder := Path(recipe.model).expanduser()).is_dir():
        # An adapter must find its base model from any working directory.
        return recipe.model_copy(update={"model": str(folder.resolve())})
    return recipe
