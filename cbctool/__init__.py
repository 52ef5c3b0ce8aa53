"""Image classifiers that reason over parts. `load` gives a trained model, and `api` has a function a command."""

from typing import TYPE_CHECKING

from cbctool.lazy import lazy_exports

if TYPE_CHECKING:
    from cbctool import api, errors, heads, options
    from cbctool.model import Model, load

__version__ = "0.3.0"
__all__ = ["Model", "api", "errors", "heads", "load", "options"]
__getattr__, __dir__ = lazy_exports(
    __name__,
    {"Model": "model", "load": "model", "api": "api", "errors": "errors", "heads": "heads", "options": "options"},
)
