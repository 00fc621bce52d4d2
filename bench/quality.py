"""The EIG of each example's policy, trained from its run file as shipped, beside the baselines."""

from statistics import median

from common import ROOT, argument_parser, run_nestor, verdict

BARS = {
    "linear-pendulum/linear-pendulum": 4.00,
    "pendulum/pendulum": 3.98,
    "cartpole/cartpole": 22.0,
    "cartpole/cartpole-well-posed": None,
    "double-pendulum/double-pendulum": 12.0,
}
EPISODES: dict[str, object] = {"evaluate.episodes": 8192, "evaluate.contrasts": 0}
WORST_SEED_MARGIN = 0.04


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("only", nargs="*", help="example names; default: all")
    given = parser.parse_args()
    for example, bar in BARS.items():
        name = example.split("/")[1]
        if given.only and name not in given.only:
            continue
        run_file = ROOT / "examples" / f"{example}.yaml"
        runs = [
            run_nestor([given.nestor, "train", run_file], EPISODES | {"seed": seed})
            for seed in range(1, given.seeds + 1)
        ]
        gains = [run["policy"]["mean"] for run in runs]
        print(f"{name}: median {median(gains):.3f}, worst {min(gains):.3f}", end="")
        print(f", bar {bar:.2f} {verdict(median(gains) >= bar)}" if bar else "")
        policies = [run["policy"] for run in runs]
        print("  seeds:", ", ".join(f"{each['mean']:.3f} by {each['kind']}" for each in policies))
        if name in ("pendulum", "linear-pendulum"):
            close = median(gains) - min(gains) <= WORST_SEED_MARGIN
            print(f"  worst seed within {WORST_SEED_MARGIN} of the median: {verdict(close)}")
        gap = max(run["policy"]["upper"] - run["policy"]["lower"] for run in runs)
        print(
            f"  stderr {median(run['policy']['stderr'] for run in runs):.3f},"
            f" widest bounds {gap:.4f},"
            f" training {median(run['training_seconds'] for run in runs):.1f} s"
            f" on {runs[0]['threads']} threads"
        )
        baselines = run_nestor([given.nestor, "evaluate", run_file], EPISODES)["baselines"]
        print("  " + ", ".join(f"{k} {v['mean']:.3f}" for k, v in baselines.items()), flush=True)


if __name__ == "__main__":
    main()
