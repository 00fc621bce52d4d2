"""A live experiment, which chooses each action from the posterior."""

import ctypes
import json
import math
import os
from collections.abc import Mapping
from typing import Any

from ._context import InputError, NestorError, decode
from ._library import BAD_INPUT, OK, library
from ._options import Path, Run, make_options
from ._policy import Actor, by_name, in_order


class Experiment(Actor):
    """What `nestor act RUN.yaml` does: `next` gives an action, and `observe` takes its outcome.

    The actions are chosen by lookahead, or by a trained `policy`. An existing `log` is resumed, and
    is locked until `close`. Other keywords override the run file.
    """

    def __init__(
        self,
        run: Run,
        /,
        *,
        policy: Path | None = None,
        log: Path | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        options = make_options(run, settings, threads=threads)
        options.policy = None if policy is None else os.fsencode(policy)
        options.log = None if log is None else os.fsencode(log)
        super().__init__(library.nestor_experiment_open, options)
        # The library writes here, so that Ctrl-C cannot come between a step and its action.
        self._action = (ctypes.c_double * len(self.actions))()
        self._start()

    def next(self) -> dict[str, float | str]:
        """The action to take. It stays the same until its outcome is observed."""
        self._require_start()
        return self._named(self._action)

    def observe(
        self, observed: Mapping[str, Any] | None = None, applied: Mapping[str, Any] | None = None
    ) -> None:
        """Takes the outcome of the last action. `applied` is what was really done, if it differs.

        An observed field that is left out, or is NaN, is missing. An InputError changes nothing.
        """
        status = library.nestor_experiment_step(
            self._handle,
            in_order(observed, self.observations, "observed field"),
            in_order(self._numbered(applied), self.actions, "action"),
            self._action,
        )
        try:
            self._context.check(status)
        finally:
            # The posterior may now hold a step that the log lacks, and going on would hide that.
            if status not in (OK, BAD_INPUT):
                self.close()

    def reset(self) -> None:
        """Starts again from the prior. An experiment with a log cannot."""
        super().reset()
        self._start()

    @property
    def step(self) -> int:
        """The number of the action that `next` gives, from 1. It is 0 if there is none yet."""
        return int(self._report()["step"])

    @property
    def posterior(self) -> dict[str, dict[str, float]]:
        """The `mean`, `sd`, `low` and `high` of each unknown, derived quantity and hidden field."""
        self._require_start()
        return {
            name: {key: math.nan if x is None else float(x) for key, x in summary.items()}
            for name, summary in self._report()["posterior"].items()
        }

    @property
    def expected_information(self) -> float:
        """What the next action is expected to give, in nats. It is NaN for control."""
        self._require_start()
        nats = self._report()["expected_information"]
        return math.nan if nats is None else float(nats)

    @property
    def outlier(self) -> bool:
        """Whether the last observation was far outside what the model allows."""
        return bool(self._report().get("outlier"))

    def _start(self) -> None:
        """Finds the pending action of a resumed log, or the first if nothing is observed before."""
        pending = self._numbered(self._report()["action"])
        self._action[:] = in_order(pending, self.actions, "action")
        if not pending and self._unobserved_start:
            self.observe()

    def _require_start(self) -> None:
        if math.isnan(self._action[0]):
            raise InputError(
                f"this model is observed before its first action; give {self.observations} to "
                "`observe` first"
            )

    def _report(self) -> dict[str, Any]:
        text = library.nestor_actor_report(self._handle)
        if text is None:
            raise NestorError(decode(library.nestor_error(self._context.handle)))
        return dict(json.loads(text))

    def _numbered(self, action: Mapping[str, Any] | None) -> dict[str, Any]:
        """Replaces the name of each choice by its number."""
        values = by_name(action, self.actions, "action")
        for index, name in enumerate(self.actions):
            if isinstance(values.get(name), str) and (choices := self._choices(index)):
                if values[name] not in choices:
                    raise InputError(f"{values[name]!r} is not a choice of {name}: {choices}")
                values[name] = choices.index(values[name])
        return values

    def _choices(self, index: int) -> list[str]:
        choices: list[str] = []
        while choice := library.nestor_actor_choice(self._handle, index, len(choices)):
            choices.append(choice.decode())
        return choices
