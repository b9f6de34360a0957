"""Text style transfer on Ray. The names here are the public Python interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raytst.api import Trained, calibrate, evaluate, inspect, load, pairs, sweep, train
    from raytst.errors import RaytstError, UserError
    from raytst.rewriter import Failure, Quality, Rewrite, Rewriter
    from raytst.text.edits import Edit

__all__ = [
    "Edit",
    "Failure",
    "Quality",
    "RaytstError",
    "Rewrite",
    "Rewriter",
    "Trained",
    "UserError",
    "calibrate",
    "evaluate",
    "inspect",
    "load",
    "pairs",
    "sweep",
    "train",
]

_HOMES = {
    "Edit": "text.edits",
    "RaytstError": "errors",
    "UserError": "errors",
    "Failure": "rewriter",
    "Quality": "rewriter",
    "Rewrite": "rewriter",
    "Rewriter": "rewriter",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import raytst` costs neither torch nor Ray."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("raytst")
    if name not in __all__:
        raise AttributeError(f"module 'raytst' has no attribute {name!r}")
    return getattr(importlib.import_module(f"raytst.{_HOMES.get(name, 'api')}"), name)
