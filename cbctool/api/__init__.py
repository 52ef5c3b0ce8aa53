"""A function for each command. Options come in the groups of `cbctool.options`.

Functions raise `cbctool.errors.InputError` for bad input and report through the `cbctool` logger. Each has a module of
its own, which is imported when it is first used; the underscore keeps that module from hiding the function.
"""

from typing import TYPE_CHECKING

from cbctool.lazy import lazy_exports

if TYPE_CHECKING:
    from cbctool.api._audit import audit
    from cbctool.api._combine import combine
    from cbctool.api._edit import edit
    from cbctool.api._evaluate import evaluate
    from cbctool.api._explain import explain
    from cbctool.api._export import export
    from cbctool.api._extract_features import extract_features
    from cbctool.api._fetch import fetch
    from cbctool.api._fit_em import fit_em
    from cbctool.api._import_model import import_model
    from cbctool.api._info import info
    from cbctool.api._learn_vcs import learn_vcs
    from cbctool.api._locate import locate
    from cbctool.api._merge import merge
    from cbctool.api._occlude import occlude
    from cbctool.api._part_scores import part_scores
    from cbctool.api._parts import parts
    from cbctool.api._predict import predict
    from cbctool.api._report import report
    from cbctool.api._scg import scg
    from cbctool.api._split import split
    from cbctool.api._train import train
    from cbctool.api._wordnet_score import wordnet_score

__all__ = [
    "audit",
    "combine",
    "edit",
    "evaluate",
    "explain",
    "export",
    "extract_features",
    "fetch",
    "fit_em",
    "import_model",
    "info",
    "learn_vcs",
    "locate",
    "merge",
    "occlude",
    "part_scores",
    "parts",
    "predict",
    "report",
    "scg",
    "split",
    "train",
    "wordnet_score",
]
__getattr__, __dir__ = lazy_exports(__name__, {name: f"_{name}" for name in __all__})
