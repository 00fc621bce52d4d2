"""A trained policy, which answers observations with actions."""

import ctypes
import math
import os
import weakref
from collections.abc import Mapping
from typing import Any

from ._context import Context, InputError, files_lock
from ._library import library
from ._options import Path, Run, make_options


def close(context: Context, handle: ctypes.c_void_p) -> None:
    library.nestor_actor_close(handle)
    context.close()


class Policy:
    """What `nestor act` does. `run` is needed only by a policy that reads a belief."""

    def __init__(self, policy: Path, run: Run | None = None, /, **settings: Any) -> None:
        if settings and run is None:
            raise InputError("keywords change a run file; give one as the second argument")
        options = make_options(run, settings)
        options.policy = os.fsencode(policy)
        self._context = Context(polls=False)
        self._handle = ctypes.c_void_p()
        weakref.finalize(self, close, self._context, self._handle)
        with files_lock, self._context.interruptible():
            status = library.nestor_actor_open(self._context.handle, options, self._handle)
        self._context.check(status)
        info = library.nestor_actor_info(self._handle).contents
        self.observations = tuple(
            x.decode() for x in info.observation_name[: info.observation_size]
        )
        self.actions = tuple(name.decode() for name in info.action_name[: info.action_size])
        self.horizon: int = info.horizon

    def reset(self) -> None:
        """Starts a new episode."""
        self._context.check(library.nestor_actor_reset(self._handle))

    def act(self, observation: Mapping[str, float] | None = None) -> dict[str, float | str]:
        """Takes the next observation. A field that is left out, or is NaN, is missing.

        An action with `choices` comes back as the name of its choice.
        """
        given = {} if observation is None else dict(observation)
        values = [given.pop(name, math.nan) for name in self.observations]
        if given:
            raise InputError(f"the policy observes {self.observations}, and not {tuple(given)}")
        action = (ctypes.c_double * len(self.actions))()
        observed = (ctypes.c_double * len(values))(*values)
        self._context.check(library.nestor_actor_step(self._handle, observed, action))
        names = (library.nestor_actor_choice(self._handle, *item) for item in enumerate(action))
        chosen = (name.decode() if name else x for name, x in zip(names, action, strict=True))
        return dict(zip(self.actions, chosen, strict=True))
