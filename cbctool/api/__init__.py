"""A function for each command. Options come in the groups of `cbctool.options`.

Functions raise `cbctool.errors.InputError` for bad input and report through the `cbctool` logger. Each is imported
when first used, so that those which need no torch do not wait for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cbctool.api.applying import evaluate as evaluate
    from cbctool.api.applying import predict as predict
    from cbctool.api.artifacts import combine as combine
    from cbctool.api.artifacts import import_model as import_model
    from cbctool.api.artifacts import info as info
    from cbctool.api.artifacts import merge as merge
    from cbctool.api.explaining import explain as explain
    from cbctool.api.extracting import extract_features as extract_features
    from cbctool.api.extracting import fetch as fetch
    from cbctool.api.fitting import fit_em as fit_em
    from cbctool.api.fitting import learn_vcs as learn_vcs
    from cbctool.api.graphs import scg as scg
    from cbctool.api.graphs import wordnet_score as wordnet_score
    from cbctool.api.preparing import occlude as occlude
    from cbctool.api.preparing import split as split
    from cbctool.api.reporting import report as report
    from cbctool.api.training import train as train

_MODULES = {
    "applying": ("evaluate", "predict"),
    "artifacts": ("combine", "import_model", "info", "merge"),
    "explaining": ("explain",),
    "extracting": ("extract_features", "fetch"),
    "fitting": ("fit_em", "learn_vcs"),
    "graphs": ("scg", "wordnet_score"),
    "preparing": ("occlude", "split"),
    "reporting": ("report",),
    "training": ("train",),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
