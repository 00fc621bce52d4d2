"""Files that released versions wrote, by format version, must open whole."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import stats

from harness import WRITTEN, assert_close, dataset, nestor, refuses, stop_early, summary, table
from harness.pictures import picture_of
from harness.stored import use_stored

YEARS = (
    "nile.yaml --set data=years.csv --set 'filter={particles: 64, replicates: 2}'"
    " --set islands.size=32"
)


def resume(checkpoint, command, status=0):
    """Returns the summary of a run that starts from the checkpoint and writes resumed.h5."""
    shutil.copy(checkpoint, "resumed.h5.checkpoint")
    done = nestor(f"{command} -o resumed.h5 --json", status=status)
    assert "resuming" in done.stderr
    return json.loads(done.stdout)


@pytest.mark.sanitized
def test_version_1_policies_checkpoints_and_evaluations_open():
    use_stored(1)
    nestor("simulate line.yaml --policy line.policy.h5 --set simulate.episodes=3")
    episodes, expected = table("line.simulate.csv"), table("line.episodes.csv")
    assert list(episodes) == list(expected)
    assert_close(list(episodes.values()), list(expected.values()), 1e-4)

    result = resume("line.checkpoint.h5", "train line.yaml")
    assert result["resumed_from"] > 0
    assert result["iterations"] == 300
    assert ">height" in picture_of("line.evaluation.h5")


class TestVersion2:
    @pytest.fixture(autouse=True)
    def stored_files(self, folder):
        use_stored(2)

    @pytest.mark.parametrize("name", ["decay", "lever"])
    def test_policies_act_as_they_did(self, name):
        observations = Path(f"{name}.seen.csv").read_text()
        actions = nestor(f"act {name}.policy.h5 --run {name}.yaml", stdin=observations).stdout
        assert_close(actions.split(), np.loadtxt(f"{name}.actions.csv"), 1e-3)

    def test_training_resumes(self):
        result = resume("lever.checkpoint.h5", "train lever.yaml")
        assert result["resumed_from"] > 0
        assert result["iterations"] == 100

    @pytest.mark.parametrize(
        ("stored", "text"),
        [
            ("decay.evaluation.h5", "belief about rate"),
            pytest.param("rod.solve.h5", "with its 95% band", marks=pytest.mark.sanitized),
            ("years.smooth.h5", "level"),
            ("years.filter.h5", "effective sample size"),
            ("bend.fit.h5", "its argument"),
        ],
    )
    def test_results_are_drawn(self, stored, text):
        assert text in picture_of(stored)

    def test_a_score_opens(self):
        refuses("this score holds nothing to draw", "plot years.score.h5")

    @pytest.mark.sanitized
    def test_solving_and_fitting_a_pde_resume(self):
        resume("rod.solve-checkpoint.h5", "solve rod.yaml")
        with h5py.File("rod.solve.h5") as file:
            solution = {name: values[()] for name, values in file["solution"].items()}
        assert {"mean", "sd"} < solution.keys()
        for name, expected in solution.items():
            actual = dataset("resumed.h5", f"/solution/{name}")
            assert actual.shape == expected.shape
            if expected.dtype.kind == "f":
                assert_close(actual, expected, 1e-6)
            else:
                assert np.array_equal(actual, expected)

        Path("resumed.h5").unlink()
        assert resume("rod.fit-checkpoint.h5", "fit rod.yaml")["converged"] is True

    def test_a_pdes_maximiser_resumes_more_than_once(self):
        shutil.copy("rod.fit-checkpoint.h5", "resumed.h5.checkpoint")
        stop_early("fit rod.yaml -o resumed.h5")
        done = nestor("fit rod.yaml -o resumed.h5 --json")
        assert "began with fit.method direct" in done.stderr
        assert "resuming" in done.stderr
        assert json.loads(done.stdout)["method"] == "direct"

    def test_filtering_resumes(self):
        result = resume("years.filter-checkpoint.h5", f"filter {YEARS}")
        assert result["particle_steps"] == 2 * 64 * 4
        flow = table("years.csv")["flow"]
        year = np.arange(len(flow))
        covariance = 200**2 + 1469.1 * np.minimum.outer(year, year) + 15099 * np.eye(len(flow))
        exact = stats.multivariate_normal(np.full(len(flow), 1100), covariance).logpdf(flow)
        assert_close(result["log_likelihood"], exact, 1)

    def test_fitting_resumes(self):
        run = f"fit {YEARS} --set 'fit={{particles: 64, paths: 2}}'"
        assert_close(resume("years.fit-checkpoint.h5", run, WRITTEN)["log_evidence"], -79, 2)

    def test_a_chain_is_continued_and_serves_as_a_prior(self):
        chain = "fit={method: pmmh, warmup: 20, iterations: 30, paths: 2}"
        assert summary(f"fit {YEARS} -o years.fit.h5 --set", chain, status=WRITTEN)["draws"] == 120
        nestor(
            "simulate nile.yaml --set priors_from=years.fit.h5.after-20 --set priors={}"
            " --set parameters={} --set time.horizon=1"
        )
        assert np.isfinite(table("nile.simulate.csv")["log_noise_variance"]).all()

    @pytest.mark.parametrize("method", ["enkf", "transport", "twisted"])
    def test_the_other_filters_resume(self, method):
        resume(f"glider.{method}-checkpoint.h5", f"filter glider.yaml --set filter.method={method}")
        # The heights at the start of the first flight, and at the end of each.
        heights = dataset("resumed.h5", "/states/mean").flat[[0, 18, 27]]
        assert_close(heights, [10.5, 8.9, 9.85], 0.5)

    def test_fitting_a_function_resumes(self):
        result = resume("bend.fit-checkpoint.h5", "fit bend.yaml", WRITTEN)
        assert (result["method"], result["draws"]) == ("conjugate", 12)
        assert result["parameters"]["process_sd"]["estimate"] > 0
