"""A live experiment, which chooses each action from the posterior."""

import ctypes
import json
import math
import os
from collections.abc import Mapping
from typing import Any

from ._context import InputError, NestorError
from ._library import library
from ._options import Path, Run, make_options
from ._policy import Actor, in_order


class Experiment(Actor):
    """What `nestor act RUN.yaml` does. An existing `log` is resumed."""

    def __init__(
        self, run: Run, /, policy: Path | None = None, log: Path | None = None, **settings: Any
    ) -> None:
        options = make_options(run, settings)
        options.policy = None if policy is None else os.fsencode(policy)
        options.log = None if log is None else os.fsencode(log)
        super().__init__(library.nestor_experiment_open, options)
        self._action: dict[str, float | str] | None = self._report()["action"]

    def next(self) -> dict[str, float | str]:
        """The action to take. It stays the same until its outcome is observed."""
        if self._action is None:
            self.observe()
        return dict(self._action or {})

    def observe(
        self, observed: Mapping[str, Any] | None = None, applied: Mapping[str, Any] | None = None
    ) -> None:
        """Takes the outcome of the last action. `applied` is what was really done, if it differs.

        A field that is left out, or is NaN, is missing.
        """
        if observed and self._action is None and self._unobserved_start:
            self.observe()
        numbered = {name: self._number(name, value) for name, value in (applied or {}).items()}
        action = (ctypes.c_double * len(self.actions))()
        status = library.nestor_experiment_step(
            self._handle,
            in_order(observed, self.observations, "observes"),
            in_order(numbered, self.actions, "sets"),
            action,
        )
        self._context.check(status)
        self._action = self._named(action)

    def reset(self) -> None:
        """Starts again from the prior. An experiment with a log cannot."""
        super().reset()
        self._action = None

    @property
    def step(self) -> int:
        """The number of the action that `next` gives, from 1."""
        return max(int(self._report()["step"]), 1)

    @property
    def posterior(self) -> dict[str, dict[str, float]]:
        """The `mean`, `sd`, `low` and `high` of each unknown, derived quantity and hidden field."""
        self.next()
        return dict(self._report()["posterior"])

    @property
    def expected_information(self) -> float:
        """What the next action is expected to give, in nats. It is NaN for control."""
        self.next()
        nats = self._report()["expected_information"]
        return math.nan if nats is None else float(nats)

    def _report(self) -> dict[str, Any]:
        text = library.nestor_actor_report(self._handle)
        if text is None:
            raise NestorError(library.nestor_error(self._context.handle).decode())
        return dict(json.loads(text))

    def _number(self, name: str, value: Any) -> Any:
        """Turns the name of a choice into its number."""
        if not isinstance(value, str) or name not in self.actions:
            return value
        choices: list[str] = []
        index = self.actions.index(name)
        while choice := library.nestor_actor_choice(self._handle, index, len(choices)):
            choices.append(choice.decode())
        if value not in choices:
            raise InputError(f"{value!r} is not a choice of {name}, which has {choices}")
        return choices.index(value)
