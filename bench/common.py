"""What the benchmarks share: running Nestor, and reading its summary."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PENDULUM = ROOT / "examples/pendulum/pendulum.yaml"
# For measuring the trainer: the default kind of policy would also try two others.
NETWORK: dict[str, object] = {"train.policy.kind": "recurrent"}
UNCONVERGED = 3  # the exit status of a run whose summary has `converged: false`


class Case(NamedTuple):
    """A command on one of the examples."""

    command: str
    example: str
    settings: Mapping[str, object]
    answer: str  # the key of the summary by which two runs are compared

    @property
    def run_file(self) -> Path:
        return ROOT / f"examples/{self.example}/{self.example}.yaml"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--nestor", type=Path, default=ROOT / "build/nestor")
    return parser


def json_from(command: Sequence[str | Path], env: dict[str, str] | None = None) -> dict[str, Any]:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode not in (0, UNCONVERGED):
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def pin_jax(avx2: bool = False) -> None:
    """Holds this process and its children to one core, with the fastest flags found for JAX."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["JAX_PLATFORMS"] = "cpu"
    flags = "--xla_cpu_multi_thread_eigen=false --xla_cpu_experimental_ynn_fusion_type=dot"
    flags += " --xla_cpu_max_isa=AVX2" if avx2 else " --xla_cpu_prefer_vector_width=512"
    os.environ.setdefault("XLA_FLAGS", flags)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / "build/jax-cache"))


def on_ranks(count: int) -> list[str]:
    return [str(ROOT / "scripts/launch-ranks"), str(count)]


def run_nestor(
    command: Sequence[str | Path],
    settings: Mapping[str, object],
    launcher: Sequence[str] = (),
    device: str = "cpu",
) -> dict[str, Any]:
    """Returns the JSON summary, and throws the output file away."""
    overrides = [f"--set={key}={value}" for key, value in settings.items()]
    overrides.append(f"--device={device}")
    with tempfile.TemporaryDirectory() as folder:
        return json_from([*launcher, *command, *overrides, "--json", "-o", Path(folder, "out.h5")])


def computing_seconds(summary: Mapping[str, Any]) -> float:
    """Leaves out start-up, compilation and the writing of the result."""
    phases = "train", "evaluate", "communicate", "checkpoint"
    return float(sum(summary["timing"][f"{phase}_seconds"] for phase in phases))


def peak_megabytes(
    command: Sequence[str | Path], settings: Mapping[str, object], launcher: Sequence[str] = ()
) -> tuple[dict[str, Any], float]:
    """The summary, and the largest process. The model must be cached, or that is the compiler."""
    words = [*launcher, *command, *(f"--set={key}={value}" for key, value in settings.items())]
    words += ["--device=cpu", "--json"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as run,
    ):
        _, status, usage = os.wait4(run.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, UNCONVERGED) or not run.stdout:
            raise SystemExit(f"{' '.join(map(str, words))} failed")
        return json.load(run.stdout), usage.ru_maxrss * 1024 / 1e6


def gather_models(data: Path, folder: Path) -> None:
    """Copies the examples, the tests' models and the published data sets into one folder."""
    if not data.is_dir():
        raise SystemExit(f"there is no folder {data}; name the published data sets with --data")
    for file in [*ROOT.glob("examples/*/*"), *ROOT.glob("tests/models/*"), *data.glob("*.csv")]:
        shutil.copyfile(file, folder / file.name)
    (folder / "gbp.csv").write_text((data / "gbp_usd.csv").read_text().replace(",y\n", ",ret\n", 1))


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
