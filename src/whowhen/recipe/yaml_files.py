"""Recipes as YAML: built-in names, `extends`, hardware files and overrides."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from whowhen import plugins
from whowhen.errors import InputError, gist
from whowhen.recipe.settings import Hardware, Recipe, check_recipe
from whowhen.runtime.bundled import RECIPES, ROOT
from whowhen.runtime.files import read_text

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


def parse_overrides(overrides: Sequence[str]) -> Settings:
    """KEY=VALUE arguments, by dotted key."""
    parsed: Settings = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(
                f"{override!r} is not an override. Write KEY=VALUE, as in training.num_train_epochs=2, "
                "or put --data before a path."
            )
        parsed.pop(key.strip(), None)  # the last one given is the last one applied
        parsed[key.strip()] = _parse_yaml(value, override)
    return parsed


def _as_in_yaml(value: Any, functions: set[str]) -> Any:
    """A Python caller's tuples, paths and functions. The functions' names are added to `functions`."""
    if callable(value):
        functions.add(name := plugins.load(value))
        return name
    if isinstance(value, Mapping):
        return {key: _as_in_yaml(item, functions) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_in_yaml(item, functions) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _override(settings: Settings, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    settings[name] = value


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


def _found_in(folder: Path, names: Any) -> list[Any]:
    """Each name's path if that folder has such a file, or else the name as it is."""
    return [
        str((folder / name).absolute()) if isinstance(name, str) and os.path.isfile(folder / name) else name  # noqa: PTH113
        for name in (names if isinstance(names, list) else [names])
    ]


def labels_files(recipe: Recipe, recipe_name: str, key: str = "labels") -> list[Path]:
    """Each is looked for beside the recipe that names it, then among the bundled files, then from here."""
    paths = [Path(name).expanduser() for name in _found_in(ROOT, getattr(recipe, key) or [])]
    if absent := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113
        raise InputError(
            f"{recipe_name}, key {key}: no file {absent[0]}. Give its path from the recipe's folder."
        )
    return paths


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
        for key in filter(own.get, ("labels", "training_labels")):
            own[key] = _found_in(path.parent, own[key])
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


def load_recipe(
    name_or_path: str, overrides: Sequence[str] | Mapping[str, Any] = (), hardware: str | None = None
) -> Recipe:
    """A user's own recipe, so the plug-ins that it names are imported."""
    settings, functions = _settings(name_or_path), set[str]()
    if hardware:
        load_hardware(hardware)  # so that a fault in that file is named as its own
        settings = _merged(settings, _hardware_settings(hardware))
    for key, value in (overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)).items():
        _override(settings, key, _as_in_yaml(value, functions))
    recipe = check_recipe(settings, f"{name_or_path} with its overrides" if overrides else name_or_path)
    for name in recipe.plugins():
        if name not in functions:
            plugins.load(name)
    if recipe.has_base and (folder := Path(recipe.model).expanduser()).is_dir():
        # An adapter must find its base model from any working directory.
        return recipe.model_copy(update={"model": str(folder.resolve())})
    return recipe
