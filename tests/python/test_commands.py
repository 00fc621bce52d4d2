"""The commands as Python functions: tables in, datasets out, errors, interruption and ranks."""

import contextlib
import ctypes
import gc
import io
import os
import pickle
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import ROOT, assert_close, assert_same_result, state_space, write
from harness.python import with_package
from harness.small_model import DATA, exact_log_likelihood, write_model

BRIEF = {
    "train": {"iterations": 12, "trajectories": 160},
    "evaluate": {"episodes": 100, "contrasts": 50},
}
PARTICLES = {"method": "bootstrap", "particles": 4096}


@with_package
def test_a_frame_gives_the_bits_that_its_file_gives_the_program(nestor):
    import pandas as pd

    printed = harness.summary("fit nile.yaml --set seed=2")
    frame = pd.read_csv("nile.csv")
    for data in frame, frame.set_index("year"), frame.to_dict("list"), frame.astype(str):
        fit = nestor.fit("nile.yaml", data=data, seed=2)
        assert fit.summary["parameters"] == printed["parameters"]
    drawn = harness.dataset("nile.fit.h5", "posterior/log_noise_variance")
    assert_close(fit.posterior.log_noise_variance, drawn)
    assert "log evidence" in repr(fit)


@with_package
def test_states_open_with_their_coordinates(nestor):
    exact = state_space.nile(forecast=2)
    result = nestor.filter("nile.yaml", filter={"forecast": 2})
    means = result.states["mean"].sel(state="level")
    assert_close(means.time, np.arange(1871, 1973))
    assert_close(means, np.ravel(exact.mean), 1e-6)


@with_package
def test_a_run_may_be_a_dict_with_source_and_dates(nestor):
    import pandas as pd

    write_model()
    days = pd.DataFrame({"v": DATA}, pd.date_range("2024-02-20", periods=len(DATA)))
    run = {"model": Path("m.c").read_text(), "parameters": {"s": np.float32(2), "w": np.ones(2)}}
    found = nestor.filter(run, data=days, parameters={"s": 1})
    assert_close(found.summary["log_likelihood"], exact_log_likelihood(), 1e-8)


@with_package
def test_a_result_lasts_as_long_as_its_object_unless_it_is_saved(nestor):
    import pandas as pd

    before, frame = set(os.listdir()), pd.read_csv("nile.csv")
    fit = nestor.fit("nile.yaml", data=frame[:50])
    path = fit.path
    later = nestor.fit("nile.yaml", data=frame[50:], priors_from=fit, priors=None)
    assert later.posterior.log_noise_variance.std() < fit.posterior.log_noise_variance.std()
    fit.save("kept.h5")
    assert_same_result(path, "kept.h5")
    del fit
    gc.collect()
    assert not path.parent.exists()
    assert set(os.listdir()) == before | {"kept.h5"}


@with_package
def test_an_index_of_times_is_never_dropped(nestor):
    import pandas as pd

    write_model()
    days = pd.date_range("2024-02-20", periods=len(DATA))
    rising = {"rain": np.cumsum(np.arange(1, len(DATA) + 1)), "v": DATA}
    levels = pd.MultiIndex.from_arrays([range(len(DATA)), days])
    for index in days.date, days.strftime("%Y-%m-%d"), np.arange(len(DATA)) + 0.5, levels:
        found = nestor.filter("m.yaml", data=pd.DataFrame(rising, index))
        assert found.summary["time_column"] == "time"
    with pytest.raises(nestor.InputError, match="'time' is a timedelta"):
        nestor.filter("m.yaml", data=pd.DataFrame(rising, days - days[0]))
    with pytest.raises(nestor.InputError, match="is a timedelta"):
        nestor.filter("m.yaml", time={"step": np.timedelta64(1, "ns")})


@with_package
def test_a_series_is_selected_by_its_label(nestor):
    import pandas as pd

    frame = pd.read_csv("nile.csv")
    parts = {"north": frame[:30], "east": frame[20:]}
    both = pd.concat(parts, names=["river", None])
    states = nestor.smooth("nile.yaml", data={"file": both, "group": "river"}).states
    for label, part in parts.items():
        alone = nestor.smooth("nile.yaml", data=part).states
        assert_close(states.sel(series=label)["mean"], alone["mean"], 1e-9)
    assert (states["mean"] - states["sd"]).to_pandas().loc["east"].index[0] == 1891


@with_package
def test_keywords_change_only_the_entries_that_they_name(nestor):
    import pandas as pd
    import xarray as xr

    run = {
        "model": "#include <nestor/model.h>\nPARAMS(w[2], s);\nOBSERVATION(a, b);\n"
        "OBSERVE { sample(y->a, normal(p->w[0], p->s)); sample(y->b, normal(p->w[1], p->s)); }",
        "parameters": {"w": [0, 0], "s": 2},
        "data": {"file": {"one": [1], "two": [5], "b": [7]}, "columns": {"b": "two"}},
    }
    for w in {"w": [1, 3]}, pd.Series({"w[0]": 1, "w[1]": 3}), {"w": xr.DataArray([1.0, 3])}:
        found = nestor.filter(run, data={"columns": {"a": "one"}}, parameters=w, time={})
        assert_close(found.summary["log_likelihood"], -np.log(8 * np.pi) - 0.5, 1e-12)
    with pytest.raises(nestor.InputError, match="did you mean 'group'"):
        nestor.filter("nile.yaml", data={"file": "nile.csv", "groups": "year"})


@with_package
def test_a_result_never_shows_the_file_of_another_run(nestor):
    first = nestor.filter("nile.yaml", output="kept.h5")
    with pytest.raises(nestor.InputError, match="force=True"):
        nestor.filter("nile.yaml", output="kept.h5")
    assert nestor.load("kept.h5").states.identical(first.states)
    nestor.smooth("nile.yaml", output="kept.h5", force=True)
    with pytest.raises(nestor.NestorError, match="has been replaced"):
        first["states"]

    temporary = nestor.filter("nile.yaml")
    states, pickled = temporary.states, pickle.dumps(temporary)
    del temporary
    assert pickle.loads(pickled).states.identical(states)


@with_package
def test_an_exception_from_any_signal_handler_ends_a_run(nestor):
    def give_up(*_):
        raise TimeoutError

    nestor.train("pendulum.yaml", **BRIEF)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(1)
    with pytest.raises(TimeoutError):
        nestor.train("pendulum.yaml", train={"iterations": 10**6, "trajectories": 160})
    assert signal.getsignal(signal.SIGALRM) is give_up


@with_package
def test_a_context_keeps_its_last_error_and_takes_null_options(nestor):
    library = nestor._library.library
    context = library.nestor_create(None)
    assert library.nestor_fit(context, None) == nestor._library.BAD_INPUT
    assert library.nestor_check(context, nestor._library.Options(run_file=b"nile.yaml")) == 0
    assert b"needs a run file" in library.nestor_error(context)
    library.nestor_destroy(context)


@with_package
def test_a_trained_policy_is_evaluated_exported_and_run(nestor):
    trained = nestor.train("pendulum.yaml", **BRIEF)
    scored = nestor.evaluate("pendulum.yaml", policy=trained, **BRIEF)
    assert scored.summary["policy"]["mean"] > 0
    episodes = nestor.simulate("pendulum.yaml", policy=trained, simulate={"episodes": 3})
    assert episodes.to_pandas().episode.nunique() == 3
    assert nestor.export(trained, "policy.c").path.stat().st_size > 0

    lines = harness.nestor("act", trained.path, stdin="0,0\n0.1,-0.4\n").stdout.split()
    policy = nestor.Policy(trained)
    for _ in range(2):
        actions = [policy.act({"angle": a, "velocity": v}) for a, v in ((0, 0), (0.1, -0.4))]
        assert_close([action["torque"] for action in actions], list(map(float, lines)), 1e-6)
        policy.reset()
    with pytest.raises(nestor.InputError, match="angel"):
        policy.act({"angel": 0})


@with_package
def test_a_pde_is_solved_twice_in_one_process(nestor):
    run = nestor.example("lotka-volterra")
    printed = harness.summary("solve", run)
    for _ in range(2):
        solution = nestor.solve(run)
        assert solution.summary["probes"] == printed["probes"]
    assert_close(solution.solution["mean"], harness.dataset(printed["output"], "solution/mean"))


@with_package
def test_bad_input_raises_and_names_its_cause(nestor):
    write("taken.h5", "mine")
    for settings, message in [
        ({"sead": 1}, "did you mean 'seed'"),
        ({"data": {"year": [1, 2], "flo": [3, 4]}}, "flow"),
        ({"data": {"year": [1, 2], "flow": [3, "many"]}}, "many"),
        ({"data": {"year": [1, 2], "flow": [3]}}, "neither a file nor a table"),
        ({"model": "#include <nestor/model.h>\noops x;\n"}, ":2"),
        ({"device": "tpu"}, "tpu"),
        ({"output": "taken.h5"}, "taken.h5"),
    ]:
        with pytest.raises(nestor.InputError, match=message):
            nestor.filter("nile.yaml", **settings)
    assert Path("taken.h5").read_text() == "mine"


@with_package
def test_an_unconverged_result_comes_with_a_warning(nestor):
    with pytest.warns(nestor.ConvergenceWarning) as caught:
        fit = nestor.fit("nile.yaml", fit={"method": "pmmh", "iterations": 20})
    assert fit.summary["converged"] is False
    assert caught[0].filename == __file__


@with_package
def test_the_interpreter_survives_a_model_that_crashes(nestor):
    write_model(OBSERVE="m += 1000 / ((int)p->w[0] - (int)t + 9);")
    for threads in 1, 2:
        with pytest.raises(nestor.NestorError, match=r"m\.c:8: OBSERVE divided an integer by zero"):
            nestor.filter("m.yaml", threads=threads)
    exact = state_space.nile().increments.sum()
    assert_close(nestor.filter("nile.yaml").summary["log_likelihood"], exact, 1e-7)


@with_package
def test_ctrl_c_stops_a_run_that_then_resumes(nestor):
    def interrupt_once_a_bar_shows(shown):
        while "training" not in shown.getvalue():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    # A job that a script starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    endless = {"train": {"iterations": 10**6, "trajectories": 160}}
    for resumes in False, True:
        shown = io.StringIO()
        threading.Thread(target=interrupt_once_a_bar_shows, args=[shown], daemon=True).start()
        with contextlib.redirect_stderr(shown), pytest.raises(KeyboardInterrupt):
            nestor.train("pendulum.yaml", output="cut.h5", progress=True, **endless)
        assert ("esuming" in shown.getvalue()) == resumes
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not Path("cut.h5").exists()


@with_package(ranks=3)
def test_each_communicator_runs_a_command_of_its_own(nestor):
    from mpi4py import MPI

    comm = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank < 2)
    seed = comm.size
    shared = nestor.filter("nile.yaml", filter=PARTICLES, seed=seed, comm=comm)
    alone = nestor.filter("nile.yaml", filter=PARTICLES, seed=seed)
    assert (shared.summary["ranks"], alone.summary["ranks"]) == (comm.size, 1)
    assert shared.states.identical(alone.states)
    assert len(set(MPI.COMM_WORLD.allgather(shared.summary["log_likelihood"]))) == 2
    with pytest.raises(nestor.InputError, match="sead"):
        nestor.filter("nile.yaml", sead=1, comm=comm)
    assert np.isfinite(nestor.Likelihood("nile.yaml", filter=PARTICLES, comm=comm)([9, 7]))


@with_package(ranks=2)
def test_ranks_share_a_result_and_must_share_a_table(nestor):
    import pandas as pd
    from mpi4py import MPI

    comm, frame = MPI.COMM_WORLD, pd.read_csv("nile.csv")
    summaries = []
    for group in (comm, None):
        first = nestor.fit("nile.yaml", data=frame[:50], comm=group)
        later = nestor.fit("nile.yaml", data=frame[50:], priors_from=first, priors=None, comm=group)
        summaries.append(later.summary["parameters"])
    assert summaries[0] == summaries[1]
    policy = nestor.train("lqg.yaml", train={"iterations": 1}, evaluate={"episodes": 8}, comm=comm)
    episodes = nestor.simulate("lqg.yaml", policy=policy, comm=comm)
    assert episodes.path.stat().st_size > 0
    with pytest.raises(nestor.InputError, match="rank 1 and rank 0 were given different tables"):
        nestor.filter("nile.yaml", data=frame.assign(flow=frame.flow + comm.rank), comm=comm)


@with_package(ranks=2)
def test_a_mistake_on_one_rank_is_raised_on_all(nestor):
    import pandas as pd
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    fit = nestor.fit("nile.yaml", comm=comm)
    for mistake, message in [
        ({"data": pd.DataFrame()}, "`data` is an empty table"),
        ({"parameters": pd.Series([9.0, 7.0])}, "differ in their"),
        ({"output": "one.h5"}, "the same `output`"),
        ({"policy": fit}, "takes no policy"),
        ({"priors_from": fit}, "differ in their"),
        ({"petsc": 1}, "int"),
    ]:
        for rank in range(2):
            with pytest.raises((nestor.InputError, TypeError), match=message):
                nestor.filter("nile.yaml", comm=comm, **(mistake if comm.rank == rank else {}))


@with_package
def test_the_structures_have_the_layout_of_the_header(nestor):
    structures = {
        name: value
        for name, value in vars(nestor._library).items()
        if isinstance(value, type) and ctypes.Structure in value.__bases__
    }
    checks = [f"sizeof(Nestor{name}) == {ctypes.sizeof(s)}" for name, s in structures.items()] + [
        f"offsetof(Nestor{name}, {field}) == {getattr(structure, field).offset}"
        for name, structure in structures.items()
        for field, _ in structure._fields_
    ]
    header = ROOT / "include/nestor/nestor.h"
    assert len(structures) == len(re.findall(r"typedef struct \{", header.read_text()))
    write("layout.c", "".join(f'_Static_assert({check}, "{check}");\n' for check in checks))
    subprocess.run(["gcc", "-fsyntax-only", "-include", header, "layout.c"], check=True)
