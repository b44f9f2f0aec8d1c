"""The `jaxlogreg` command. Nothing numerical is imported until a command runs."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxlogreg.cli.arguments import COMMANDS, add_options
from jaxlogreg.cli.config import overridden, read_config, write_config
from jaxlogreg.cli.printing import say
from jaxlogreg.cli.process import leave, return_memory_promptly
from jaxlogreg.errors import DataWarning, ProcessLost


def main(argv: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(argv))
    name = flags.pop("command")
    try:
        with warnings.catch_warnings(action="always", category=DataWarning):
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            return _run(name, flags)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        sys.stdout = None
        return 0
    except ProcessLost as error:
        leave(error)
    except (ValueError, OSError) as error:
        say("error", error)
        return 1
    except MemoryError:
        say("error", "There is not enough memory for this data.")
        return 1
    except KeyboardInterrupt:
        return 130


def _run(name: str, flags: dict[str, Any]) -> int:
    config, new_config = flags.pop("config", None), flags.pop("save_config", None)
    if len(flags.get("data", ())) == 1:
        (flags["data"],) = flags["data"]
    if new_config is not None and Path(new_config).suffix.lower() != ".toml":
        raise ValueError(f"The name of a config file must end in .toml, unlike {new_config!r}.")
    settings = overridden(read_config(Path(config), COMMANDS[name]), flags) if config else flags
    if "memory" in settings:
        return_memory_promptly()
    status = import_module(f"jaxlogreg.cli.{name}").run(settings)
    if new_config is not None:
        write_config(Path(new_config), settings, COMMANDS[name])
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxlogreg", description="Logistic regression on JAX and optax.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            argument_default=argparse.SUPPRESS,  # So that only flags given override the config.
            allow_abbrev=False,
        )
        add_options(subparser, command)
    return parser
