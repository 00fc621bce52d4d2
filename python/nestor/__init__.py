"""Nestor designs experiments on a model written in C, fits it, controls it, and solves PDEs.

This package is a thin layer over libnestor. docs/python.md is its manual.
"""

from ._commands import (
    check,
    doctor,
    evaluate,
    example,
    export,
    filter,
    fit,
    plot,
    score,
    simulate,
    smooth,
    solve,
    train,
)
from ._context import ConvergenceWarning, InputError, NestorError
from ._experiment import Experiment
from ._library import VERSION
from ._likelihood import Likelihood
from ._policy import Policy
from ._result import Result, load

__version__: str = VERSION

__all__ = [
    "ConvergenceWarning",
    "Experiment",
    "InputError",
    "Likelihood",
    "NestorError",
    "Policy",
    "Result",
    "check",
    "doctor",
    "evaluate",
    "example",
    "export",
    "filter",
    "fit",
    "load",
    "plot",
    "score",
    "simulate",
    "smooth",
    "solve",
    "train",
]
