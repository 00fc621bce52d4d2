"""A library context, whose callbacks give logging, progress bars and Ctrl-C."""

import ctypes
import functools
import logging
import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _library
from ._library import library, signals

logger = logging.getLogger("nestor")

# The library's messages name the program's options.
KEYWORDS = {r"^--set ": "", r"--force\b": "force=True", r"(?<= with )-o\b": "output="}

# HDF5 and PETSc are not thread-safe, and reading a result uses HDF5 too.
files_lock = threading.RLock()


class NestorError(RuntimeError):
    """A run failed, or the machine lacks something that it needs."""


class InputError(NestorError, ValueError):
    """The run file, the model or the data are wrong. The message says where."""


class ConvergenceWarning(UserWarning):
    """A result was written, but failed its own checks."""


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


@functools.cache
def install_crash_handlers() -> None:
    """Has a model that crashes raise an exception. Other crashes go to the earlier handlers."""
    if not signals.crash_install_handlers():
        given = os.environ["NESTOR_BLOCK_TIMEOUT"]
        raise InputError(f"NESTOR_BLOCK_TIMEOUT is '{given}'; give seconds from 0.1 to 1e9")


class Callbacks:
    """Kept apart from the context, which would otherwise be in a cycle and be freed late."""

    def __init__(self, shows_progress: bool) -> None:
        self.shows_progress = shows_progress
        self.bar: Any = None
        self.interruption: BaseException | None = None

    def log(self, _user: int, level: int, message: bytes) -> None:
        logger.log(logging.WARNING if level == _library.NOTE else logging.ERROR, decode(message))

    def progress(self, _user: int, pointer: Any) -> None:
        progress = pointer.contents
        if progress.finished:
            self.close_bar()
            return
        if not self.shows_progress or progress.seconds < 0.5:
            return
        if self.bar is None:
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
            self.bar = tqdm(
                total=1.0,
                initial=progress.fraction,
                desc=decode(progress.label),
                bar_format=layout,
                leave=False,
            )
        if progress.metric_name:
            metric = f"{decode(progress.metric_name)} {progress.metric:.3f}"
            self.bar.set_postfix_str(metric, refresh=False)
        self.bar.update(progress.fraction - self.bar.n)

    def close_bar(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None

    def interrupted(self, _user: int, _resumable: bool) -> bool:
        return self.interruption is not None


class Context:
    def __init__(self, comm: Any = None, progress: bool = False, polls: bool = True) -> None:
        """Only a context whose every call is within `interruptible` may poll for Ctrl-C."""
        self.handle: int | None = None
        self.comm = comm
        self.callbacks = callbacks = Callbacks(progress)
        install_crash_handlers()
        self.setup = _library.Setup(
            communicator=None if comm is None else ctypes.pointer(ctypes.c_int(comm.py2f())),
            log=_library.Log(callbacks.log),
            progress=_library.ShowProgress(callbacks.progress),
            interrupted=_library.Interrupted(callbacks.interrupted)
            if polls
            else _library.Interrupted(),
            start_thread=ctypes.cast(signals.crash_start_thread, ctypes.c_void_p),
        )
        self.handle = library.nestor_create(self.setup)
        if not self.handle:
            raise MemoryError

    def close(self) -> None:
        library.nestor_destroy(self.handle)
        self.handle = None

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Holds back what signal handlers raise, since ctypes drops an exception in a callback."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        installed = ((number, signal.getsignal(number)) for number in signal.valid_signals())
        handlers = {int(number): handler for number, handler in installed if callable(handler)}

        def hold_back(number: int, frame: Any) -> None:
            try:
                handlers[number](number, frame)
            except BaseException as error:
                self.callbacks.interruption = error

        for number in handlers:
            signal.signal(number, hold_back)
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is hold_back:
                    signal.signal(number, handler)
            self.callbacks.close_bar()
            interruption, self.callbacks.interruption = self.callbacks.interruption, None
        if interruption is not None:
            raise interruption

    def check(self, status: int) -> None:
        if status in (_library.OK, _library.UNCONVERGED):
            return
        if status == _library.FATAL and self.comm is not None and self.comm.size > 1:
            library.nestor_abort(self.handle)
        message = decode(library.nestor_error(self.handle)).removeprefix("nestor: ")
        for option, keyword in KEYWORDS.items():
            message = re.sub(option, keyword, message)
        if status == _library.STOPPED:
            raise KeyboardInterrupt(message)
        raise (InputError if status == _library.BAD_INPUT else NestorError)(message)
