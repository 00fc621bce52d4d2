"""A trained policy, which answers observations with actions."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ._context import Context, InputError, files_lock
from ._library import Options, library
from ._options import Path, Run, make_options


def close(context: Context, handle: ctypes.c_void_p) -> None:
    library.nestor_actor_close(handle)
    context.close()


def in_order(values: Mapping[str, Any] | None, names: tuple[str, ...], verb: str) -> Any:
    """An array of doubles, with NaN for what is left out. An array field may be given whole."""
    given = {}
    for name, value in ({} if values is None else dict(values)).items():
        if name not in names and np.ndim(value) > 0:
            given |= {f"{name}[{i}]": item for i, item in enumerate(np.ravel(value))}
        else:
            given[name] = value
    ordered = [given.pop(name, None) for name in names]
    if given:
        raise InputError(f"the policy {verb} {names}, and not {tuple(given)}")
    return (ctypes.c_double * len(names))(*(math.nan if x is None else x for x in ordered))


class Actor:
    """What a policy and an experiment share."""

    def __init__(self, open_actor: Callable[..., int], options: Options) -> None:
        self._context = Context(polls=False)
        self._handle = ctypes.c_void_p()
        weakref.finalize(self, close, self._context, self._handle)
        with files_lock, self._context.interruptible():
            status = open_actor(self._context.handle, options, self._handle)
        self._context.check(status)
        info = library.nestor_actor_info(self._handle).contents
        self.observations = tuple(
            x.decode() for x in info.observation_name[: info.observation_size]
        )
        self.actions = tuple(name.decode() for name in info.action_name[: info.action_size])
        self.horizon: int = info.horizon
        self._unobserved_start: bool = info.unobserved_start

    def reset(self) -> None:
        """Starts a new episode."""
        self._context.check(library.nestor_actor_reset(self._handle))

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
        observed = in_order(observation, self.observations, "observes")
        self._context.check(library.nestor_actor_step(self._handle, observed, action))
        return self._named(action)
