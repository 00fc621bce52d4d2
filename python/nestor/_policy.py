"""A trained policy, which answers observations with actions."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from ._context import Context, InputError, files_lock
from ._library import Options, library
from ._options import Path, Run, make_options


def close(context: Context, handle: ctypes.c_void_p) -> None:
    library.nestor_actor_close(handle)
    context.close()


def by_name(values: Mapping[str, Any] | None, names: tuple[str, ...], noun: str) -> dict[str, Any]:
    """Checks the names, and splits an array that is given whole into its elements."""
    if values is not None and not hasattr(values, "keys"):
        raise InputError(f"give each {noun} by name, as in {{{names[0]!r}: 1}}")
    given: dict[str, Any] = {}
    for name, value in ({} if values is None else dict(values)).items():
        if f"{name}[0]" in names:
            elements = np.asarray(value, dtype=object).ravel()
            size = sum(element.startswith(f"{name}[") for element in names)
            if value is not None and elements.size != size:
                raise InputError(f"{name} has {size} elements, not {elements.size}")
            given |= {f"{name}[{i}]": element for i, element in enumerate(elements)}
        elif name in names:
            given[name] = value
        else:
            raise InputError(f"there is no {noun} {name!r}; the names are {names}")
    return given


def in_order(values: Mapping[str, Any] | None, names: tuple[str, ...], noun: str) -> Any:
    """An array of doubles, with NaN for what is left out."""
    given = by_name(values, names, noun)
    array = (ctypes.c_double * len(names))()
    for index, name in enumerate(names):
        value = given.get(name)
        try:
            array[index] = math.nan if value is None else value
        except (TypeError, OverflowError):
            raise InputError(f"{name} must be a number, or None, and not {value!r}") from None
    return array


class Actor:
    """What a policy and an experiment share."""

    def __init__(self, open_actor: Callable[..., int], options: Options) -> None:
        self._context = Context(polls=False)
        self._pointer = ctypes.c_void_p()
        self._finalizer = weakref.finalize(self, close, self._context, self._pointer)
        try:
            with files_lock, self._context.interruptible():
                status = open_actor(self._context.handle, options, self._pointer)
            self._context.check(status)
        except BaseException:
            # A notebook keeps the traceback, and with it this object and the lock on its log.
            self.close()
            raise
        info = library.nestor_actor_info(self._handle).contents
        self.observations = tuple(
            x.decode() for x in info.observation_name[: info.observation_size]
        )
        self.actions = tuple(name.decode() for name in info.action_name[: info.action_size])
        self.horizon: int = info.horizon
        self._unobserved_start: bool = info.unobserved_start

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model, and unlocks an experiment's log."""
        self._finalizer()

    def reset(self) -> None:
        """Starts a new episode."""
        self._context.check(library.nestor_actor_reset(self._handle))

    @property
    def _handle(self) -> ctypes.c_void_p:
        if self._context.handle is None:
            raise InputError(f"this {type(self).__name__} is closed")
        return self._pointer

    def _named(self, action: Iterable[float]) -> dict[str, float | str]:
        values = list(action)
        names = (library.nestor_actor_choice(self._handle, *item) for item in enumerate(values))
        chosen = (name.decode() if name else x for name, x in zip(names, values, strict=True))
        return dict(zip(self.actions, chosen, strict=True))


class Policy(Actor):
    """What `nestor act POLICY` does. `run` is needed only by a policy that reads a belief."""

    def __init__(self, policy: Path, run: Run | None = None, /, **settings: Any) -> None:
        if settings and run is None:
            raise InputError("keywords change a run file; give one as the second argument")
        options = make_options(run, settings)
        options.policy = os.fsencode(policy)
        super().__init__(library.nestor_actor_open, options)

    def act(self, observation: Mapping[str, float] | None = None) -> dict[str, float | str]:
        """Takes the next observation. A field that is left out, or is NaN, is missing.

        An action with `choices` comes back as the name of its choice.
        """
        action = (ctypes.c_double * len(self.actions))()
        observed = in_order(observation, self.observations, "observed field")
        self._context.check(library.nestor_actor_step(self._handle, observed, action))
        return self._named(action)
