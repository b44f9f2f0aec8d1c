"""A run's options as a TOML file, whose paths are relative to itself."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxlogreg.atomic import replacing
from jaxlogreg.cli.arguments import Command
from jaxlogreg.options import ThresholdOptions, ValidationOptions, names_of, refuse_unknown


def read_config(path: Path, command: Command) -> dict[str, Any]:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        config = {key.replace("-", "_"): value for key, value in config.items()}
        refuse_unknown(config, list(command.declared))
    except ValueError as error:
        raise ValueError(f"In {path}: {error}") from error
    return _with_paths(config, command, lambda each: str(path.parent / Path(each).expanduser()))


def overridden(config: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """A flag also displaces the keys that are alternatives to it."""
    groups = map(names_of, (ThresholdOptions, ValidationOptions))
    displaced = {name for group in groups if flags.keys() & set(group) for name in group}
    return {key: value for key, value in config.items() if key not in displaced} | flags


def write_config(path: Path, settings: Mapping[str, Any], command: Command) -> None:
    import tomli_w

    def relative(each: str) -> str:
        return os.path.relpath(Path(each).expanduser().resolve(), path.resolve().parent)

    with replacing(path) as file:
        tomli_w.dump(_with_paths(settings, command, relative), file)


def _with_paths(
    settings: Mapping[str, Any], command: Command, change: Callable[[str], str]
) -> dict[str, Any]:
    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        return change(value) if isinstance(value, str) else value

    paths = [name for name, field in command.declared.items() if field.metadata["kind"] is Path]
    return {name: changed(value) if name in paths else value for name, value in settings.items()}
