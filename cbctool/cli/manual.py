"""Write the commands' manual pages from their own help: `python -m cbctool.cli.manual man/man1`."""

import sys
from pathlib import Path
from typing import Any

from cbctool import __version__
from cbctool.cli.app import EXAMPLES, program

SHARED = {
    "INPUTS": [
        "IMAGES is a folder, a zip or tar file, WebDataset or Parquet shards, a list, single photos or an images "
        "artifact. DATA is IMAGES or features. Given images, a command extracts what it needs, with the settings that "
        "its model records or else with the options of extract-features.",
        "Folders may hold a folder a class, splits (train, test, val), an occlusion grid, or the layout of PASCAL VOC, "
        "COCO, YOLO, CVAT, LabelMe, CUB-200-2011, Occluded-Vehicles or Occluded-COCO-Vehicles. A list is a CSV or TSV "
        "file with the columns path and label, and optionally xmin, ymin, xmax, ymax, split and group. Where there are "
        "two readings, a command stops and names the --folders or --column that picks each.",
    ],
    "STREAMS": [
        "The one needed input that is not named comes from standard input; - names it explicitly. With no model named "
        "and nothing piped, a command that applies a model reads ./model.h5. An empty pipe or file is an error.",
        "Results go to -o FILE, which is replaced whole or not at all, or to standard output, but never as binary onto "
        "a terminal. Messages go to standard error. Tables are TSV unless they go to a terminal.",
    ],
    "CONFIGURATION": [
        "--config names a YAML file with a section a command, each holding defaults for that command's options. "
        "learn-vcs and train also take the backbone from the extract-features section, and train --fresh takes the "
        "learn-vcs and fit-em sections. The command line wins."
    ],
    "ENVIRONMENT": [
        "TMPDIR holds pipes, and the features of images while a command fits them. HF_HOME holds downloaded weights. "
        "XDG_CACHE_HOME holds compiled backbones. OMP_NUM_THREADS sets the number of threads."
    ],
    "EXIT STATUS": ["0 when done, also if the reader closed the pipe; 1 for bad input or failure; 2 for wrong usage."],
}


def _roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return rf"\&{escaped}" if escaped.startswith(".") else escaped


def _paragraphs(texts: list[str]) -> list[str]:
    return [line for text in texts for line in (".PP", _roff(text))][1:]


def _item(term: str, text: str) -> list[str]:
    return [".TP", rf"\fB{_roff(term)}\fR", _roff(text)]


def _option(parameter: Any) -> list[str]:
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    value = "" if parameter.is_flag else parameter.metavar
    default = parameter.opts[0] if parameter.default is True else parameter.default
    told = "" if default is None or default is False else f" Default: {default}."
    return _item(f"{names} {value}".strip(), parameter.help + told)


def _page(name: str, command: Any, synopsis: str, sections: dict[str, list[str]], related: str) -> str:
    summary, *prose = command.help.split("\n\n")
    examples = [line.strip() for line in prose.pop().removeprefix(EXAMPLES).strip().splitlines()]
    options = [line for p in command.params if p.param_type_name == "option" for line in _option(p)]
    parts = {
        "NAME": [_roff(f"{name} - {summary[0].lower()}{summary[1:].rstrip('.')}")],
        "SYNOPSIS": [_roff(synopsis)],
        "DESCRIPTION": _paragraphs(prose),
        **sections,
        "OPTIONS": options,
        "EXAMPLES": [".nf", *map(_roff, examples), ".fi"],
        "SEE ALSO": [_roff(related)],
    }
    lines = [f'.TH {_roff(name.upper())} 1 "" "cbctool {__version__}" "cbctool manual"', ".nh", ".ad l"]
    return "\n".join(lines + [line for title, body in parts.items() for line in (f".SH {title}", *body)]) + "\n"


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    group, written = program(), {}
    commands = [line for name, one in group.commands.items() for line in _item(name, one.help.split("\n")[0])]
    sections = {"COMMANDS": commands} | {title: _paragraphs(texts) for title, texts in SHARED.items()}
    related = ", ".join([*(f"cbctool-{name}(1)" for name in group.commands), "cbctool-format(5)"])
    written["cbctool.1"] = _page("cbctool", group, "cbctool COMMAND [OPTIONS] [ARGUMENTS]", sections, related)
    for name, command in group.commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        words = [(p.metavar + "..." * (p.nargs == -1), p.required) for p in arguments]
        synopsis = " ".join([f"cbctool {name} [OPTIONS]", *(word if needed else f"[{word}]" for word, needed in words)])
        sections = {"ARGUMENTS": [line for p in arguments for line in _item(p.metavar, p.help)]}
        written[f"cbctool-{name}.1"] = _page(
            f"cbctool-{name}", command, synopsis, sections, "cbctool(1), cbctool-format(5)"
        )
    return written


if __name__ == "__main__":
    for file_name, page in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(page, "utf-8")
