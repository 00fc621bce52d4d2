"""The declarations of nestor/nestor.h, for ctypes."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_size_t,
    c_void_p,
)
from pathlib import Path
from typing import Any

OK, FAILED, BAD_INPUT, UNCONVERGED, FATAL, STOPPED = 0, 1, 2, 3, 4, 75
NOTE = 0
DEVICES = ("auto", "cpu", "gpu")
Strings = POINTER(c_char_p)


class Progress(Structure):
    _fields_ = (
        ("label", c_char_p),
        ("fraction", c_double),
        ("seconds", c_double),
        ("seconds_left", c_double),
        ("metric_name", c_char_p),
        ("metric", c_double),
        ("finished", c_bool),
    )


Log = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
ShowProgress = CFUNCTYPE(None, c_void_p, POINTER(Progress))
Interrupted = CFUNCTYPE(c_bool, c_void_p, c_bool)


class Setup(Structure):
    _fields_ = (
        ("communicator", POINTER(c_int)),
        ("use_launcher", c_bool),
        ("user", c_void_p),
        ("log", Log),
        ("progress", ShowProgress),
        ("interrupted", Interrupted),
        ("notify", c_void_p),
        ("start_thread", c_void_p),
    )


class Column(Structure):
    _fields_ = (("name", c_char_p), ("numbers", POINTER(c_double)), ("text", Strings))


class Table(Structure):
    _fields_ = (("columns", c_int), ("column", POINTER(Column)), ("rows", c_size_t))


class Options(Structure):
    _fields_ = (
        ("run_file", c_char_p),
        ("run_text", c_char_p),
        ("set", Strings),
        ("model_source", c_char_p),
        ("data", POINTER(Table)),
        ("inputs", POINTER(Table)),
        ("output", c_char_p),
        ("force", c_bool),
        ("device", c_int),
        ("threads", c_int),
        ("policy", c_char_p),
        ("file", c_char_p),
        ("target", c_char_p),
        ("petsc", Strings),
        ("run_files", Strings),
        ("example", c_char_p),
        ("log", c_char_p),
        ("design", c_char_p),
    )


class LikelihoodInfo(Structure):
    _fields_ = (
        ("size", c_int),
        ("name", Strings),
        ("value", POINTER(c_double)),
        ("method", c_char_p),
        ("particles", c_int),
        ("digest", c_char_p),
    )


class ActorInfo(Structure):
    _fields_ = (
        ("observation_size", c_int),
        ("action_size", c_int),
        ("horizon", c_int),
        ("observation_name", Strings),
        ("action_name", Strings),
        ("unobserved_start", c_bool),
    )


COMMANDS = (
    *("train", "evaluate", "simulate", "filter", "smooth", "fit", "score", "solve"),
    *("export", "plot", "check", "doctor", "example"),
)

# Each function's result, and then its arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "create": (c_void_p, POINTER(Setup)),
    "destroy": (None, c_void_p),
    "abort": (None, c_void_p),
    "error": (c_char_p, c_void_p),
    "summary": (c_char_p, c_void_p),
    "summary_json": (c_char_p, c_void_p),
    "likelihood_open": (c_int, c_void_p, POINTER(Options), Strings, POINTER(c_void_p)),
    "likelihood_close": (None, c_void_p),
    "likelihood_info": (POINTER(LikelihoodInfo), c_void_p),
    "likelihood_evaluate": (c_int, c_void_p, c_int, c_void_p, c_void_p),
    "actor_open": (c_int, c_void_p, POINTER(Options), POINTER(c_void_p)),
    "actor_close": (None, c_void_p),
    "actor_info": (POINTER(ActorInfo), c_void_p),
    "actor_choice": (c_char_p, c_void_p, c_int, c_double),
    "actor_reset": (c_int, c_void_p),
    "actor_step": (c_int, c_void_p, c_void_p, c_void_p),
    "actor_report": (c_char_p, c_void_p),
    "experiment_open": (c_int, c_void_p, POINTER(Options), POINTER(c_void_p)),
    "experiment_step": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    **dict.fromkeys(COMMANDS, (c_int, c_void_p, POINTER(Options))),
}

# A developer can point the package at a build folder, in place of installing it.
FOLDER = Path(os.environ.get("NESTOR_LIBRARY_FOLDER") or Path(__file__).parent).resolve()

library = CDLL(str(FOLDER / "libnestor.so.0"))
for _name, (_result, *_arguments) in SIGNATURES.items():
    _function = getattr(library, f"nestor_{_name}")
    _function.restype, _function.argtypes = _result, _arguments

VERSION: str = library.nestor_version().decode()

signals = CDLL(str(FOLDER / "nestor-signals.so"))
signals.crash_install_handlers.restype = c_bool
