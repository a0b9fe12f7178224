"""The command's arguments, made from the declared parameters."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..algorithms.core import parameters as declared
from ..algorithms.core.settings import Area
from ..algorithms.core.version import version
from ..algorithms.declarations import Declaration

_EXIT_CODES = """exit codes:
  0    done
  1    refused or failed; the message says why
  2    wrong arguments
  3    some dates of a series failed, and the rest are made
  4    GDAL or SciPy is missing
  130  cancelled"""


def flag_of(parameter: declared.Parameter) -> str:
    return "--" + parameter.name.lower().replace("_", "-")


def parsed(arguments: Sequence[str], tools: Iterable[Declaration]) -> argparse.Namespace:
    """Gives the `tool`, `quiet`, and the values that were given, by their parameters' names."""
    parser = argparse.ArgumentParser(
        prog="bandfusion",
        description="Sharpens, fuses and scores satellite images. 'bandfusion TOOL -h' lists a\n"
        "tool's options.\n\n  bandfusion sharpen --input scene.zip --output sharp.tif",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bandfusion {version()}")
    commands = parser.add_subparsers(title="tools", metavar="TOOL", required=True)
    for tool in tools:
        command = commands.add_parser(
            tool.name, help=tool.title, description=tool.summary, allow_abbrev=False
        )
        command.set_defaults(tool=tool)
        command.add_argument("-q", "--quiet", action="store_true", help="Show only warnings.")
        advanced = command.add_argument_group("advanced options")
        for one in tool.parameters:
            _add(advanced if one.advanced else command, one)
        needed = (f"{flag_of(one)} ..." for one in tool.parameters if _is_needed(one))
        command.usage = " ".join(["bandfusion", tool.name, *needed, "[options]"])
        command.prog = f"bandfusion {tool.name}"
    # A list that starts with a minus sign would be taken for an option.
    words = [
        part
        for before, word in zip(["", *arguments], arguments)
        for part in (word.split(",") if before == "--extent" else [word])
    ]
    return parser.parse_args(words)


def _is_needed(parameter: declared.Parameter) -> bool:
    return parameter.required and parameter.default is None


def _add(group: Any, parameter: declared.Parameter) -> None:
    text = parameter.help
    how: dict[str, Any] = {"metavar": "PATH" if parameter.names_a_file else "TEXT"}
    if isinstance(parameter, declared.Switch):
        how = {"action": argparse.BooleanOptionalAction}
    elif isinstance(parameter, declared.Number):
        how = {"type": int if parameter.is_whole else float, "metavar": "N"}
        text += " From {:.10g} to {:.10g}.".format(*parameter.limits) if parameter.limits else ""
    elif isinstance(parameter, declared.Choice):
        how = {"choices": list(parameter.titles), "metavar": "NAME"}
        text += f" One of: {', '.join(parameter.titles)}."
    elif isinstance(parameter, declared.RasterLayers):
        how = {"nargs": "+", "action": "extend", "metavar": "PATH"}
    elif isinstance(parameter, declared.Extent):
        how = {"nargs": "+", "action": _ExtentAction, "metavar": "N"}
        text += " Give XMIN YMIN XMAX YMAX, and then a CRS such as EPSG:4326 if not the image's."
    if parameter.default is not None:
        default = parameter.default
        text += f" Default: {('off', 'on')[default] if isinstance(default, bool) else default}."
    group.add_argument(
        flag_of(parameter),
        dest=parameter.name,
        default=argparse.SUPPRESS,
        required=_is_needed(parameter),
        help=text.replace("%", "%%"),
        **how,
    )


class _ExtentAction(argparse.Action):
    def __call__(self, _: Any, namespace: Any, words: Any, _flag: str | None = None) -> None:
        parts = re.split(r"[,\s]+", " ".join(words).strip(), maxsplit=4)
        try:
            left, bottom, right, top = map(float, parts[:4])
        except ValueError:
            raise argparse.ArgumentError(
                self, "give XMIN YMIN XMAX YMAX, and then any CRS"
            ) from None
        setattr(namespace, self.dest, Area((left, bottom, right, top), "".join(parts[4:])))
