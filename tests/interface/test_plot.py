"""`plot`, and the table of states that `export` writes."""

import csv
import re
from pathlib import Path

import numpy as np

from harness import assert_close, dataset, edit, nestor, refuses, table, write
from harness.pictures import markers_in, panel_of, picture_of
from harness.stored import use_stored


def test_plot_draws_curves_episodes_and_beliefs():
    run = (
        "lqg.yaml --set time.horizon=20 --set train.iterations=25 --set train.trajectories=32"
        " --set 'evaluate={episodes: 3, contrasts: 0, samples: 16, particles: 16, baselines: []}'"
    )
    nestor(f"train {run}")
    nestor("plot lqg.train.h5")
    assert Path("lqg.train.plot.png").read_bytes().startswith(b"\x89PNG")
    refuses("exists", "plot lqg.train.h5")
    refuses("must end in .png or .svg", "plot lqg.train.h5 -o curve.pdf")

    nestor(f"evaluate {run} --policy lqg.train.h5")
    picture = picture_of("lqg.evaluate.h5")
    for title in "reading", "push", "reward", "belief about velocity", "truth":
        assert f">{title}" in picture

    # The band holds the truth about nine times in ten.
    low, truth, high = (
        dataset("lqg.evaluate.h5", f"/policy/belief_{name}") for name in ("low", "truth", "high")
    )
    assert truth.size == 126
    assert 95 < np.sum((low <= truth) & (truth <= high)) < 126


def test_plot_compares_the_information_of_designs_by_step():
    nestor("evaluate bisection.yaml --set 'evaluate={episodes: 64, baselines: [random, prbs]}'")
    panel = panel_of(picture_of("bisection.evaluate.h5"), "information gained, in nats")
    for text in "step", "random", "prbs":
        assert f">{text}<" in panel


def test_a_few_whole_numbers_are_drawn_as_markers():
    rows = [f"{time},1,{time % 2},{time / 2},{time * 10}\n" for time in range(6)]
    write("answers.csv", "time,episode,yes,half,many\n" + "".join(rows))
    picture = picture_of("answers.csv")
    assert [markers_in(panel_of(picture, name)) for name in ("yes", "half", "many")] == [6, 0, 0]


def test_observations_with_gaps_are_all_drawn():
    write(
        "turns.c",
        """
        #include <nestor/model.h>
        PARAMS(mean);
        ACTION(shift);
        OBSERVATION(yes, size);
        OBSERVE {
            if (fmod(t, 2) == 1) sample(y->yes, bernoulli(t == 1 ? 0 : 1));
            else sample(y->size, normal(p->mean + u->shift, 1));
        }
        """,
    )
    write(
        "turns.yaml",
        """
        model: turns.c
        priors: {mean: "normal(0, 1)"}
        actions: {shift: [0, 1]}
        time: {horizon: 6}
        evaluate: {episodes: 2, baselines: [random]}
        """,
    )
    nestor("evaluate turns.yaml")
    picture = picture_of("turns.evaluate.h5")
    assert [markers_in(panel_of(picture, name)) for name in ("yes", "size")] == [2 * 3, 2 * 3]
    assert ">0.2<" not in panel_of(picture, "yes")


def test_binary_outcomes_and_a_narrowing_belief_are_readable():
    nestor("evaluate bisection.yaml --set 'evaluate={episodes: 2, baselines: [lookahead]}'")
    picture = picture_of("bisection.evaluate.h5")
    assert markers_in(panel_of(picture, "above")) == 2 * 20
    assert ">0.001<" in panel_of(picture, "uncertainty of root, in episode 1")


def test_a_choice_among_models_is_drawn_as_probabilities():
    write(
        "forms.c",
        """
        #include <nestor/model.h>
        PARAMS(form, shift);
        ACTION(place);
        OBSERVATION(height);
        OBSERVE { sample(y->height, normal(p->form * u->place + p->shift, 1)); }
        """,
    )
    write(
        "forms.yaml",
        """
        model: forms.c
        priors: {form: "categorical(0.2, 0.3, 0.5)", shift: "normal(0, 0.01)"}
        actions: {place: [-1, 1]}
        time: {horizon: 4}
        evaluate: {episodes: 3, baselines: [prbs]}
        """,
    )
    nestor("evaluate forms.yaml")
    probability, height, place = (
        dataset("forms.evaluate.h5", f"/baselines/prbs/{name}", missing=True)
        for name in ("belief_probability", "outcomes", "actions")
    )
    # The shift is too small to matter. The filter's 512 particles keep an ESS of at least 256.
    log_likelihood = -0.5 * (height[:, 1:] - place * np.arange(3)) ** 2
    exact = np.exp(log_likelihood.cumsum(axis=1)) * [0.2, 0.3, 0.5]
    exact /= exact.sum(axis=2, keepdims=True)
    assert_close(probability[:, 1:, 0, :3], exact, 4 * 0.5 / np.sqrt(256))
    assert np.isnan(probability[:, :, 1]).all()

    picture = picture_of("forms.evaluate.h5")
    assert markers_in(panel_of(picture, "probabilities of form, in episode 1")) == 5 + 1  # the key
    assert "belief about form" not in picture
    assert "belief about shift" in picture
    assert "uncertainty of shift" not in picture


def test_the_names_of_a_simulation_are_text():
    name = "it's `touch hit` $x @y.csv"
    nestor("simulate rover.yaml --set simulate.episodes=11 -o", name)
    edit(name, "odometer", "'`touch hit`';system('touch hit');'")
    assert "`touch hit`" in picture_of(name)
    assert not Path("hit").exists()


def test_plot_refuses_what_it_cannot_draw():
    refuses("not a result", "plot lqg.yaml")
    write("bad.csv", "time,episode,a\n0,1,2\n1,1,x\n")
    refuses("^bad.csv:3: 'x' is not a number", "plot bad.csv")


def test_series_are_named_in_pictures_and_in_the_table_of_states():
    write(
        "rivers.csv",
        '''
        day,river,flow
        2024-02-28,"a, ""b""",1100
        2024-02-29 13:05:30.25,"a, ""b""",#N/A
        2024-02-28,=1+1,900
        2024-03-01,=1+1,950
        ''',
    )
    nestor(
        "filter nile.yaml --set filter.method=kalman --set 'data={file: rivers.csv, group: river}'"
        " --set time.step=1 --set filter.forecast=1 -o rivers.h5"
    )
    picture = picture_of("rivers.h5")
    assert ">=1+1<" in picture
    assert '>a, "b"<' in picture
    assert re.search(r"rgb\(213, *94, *0\)", picture)

    nestor("export rivers.h5")
    text = Path("rivers.export.csv").read_text()
    assert text.startswith('time,series,is_forecast,"level.mean","level.sd","level.q0.025",')
    assert re.search('(?m)^2024-02-29 13:05:30.250,"a, ""b""",0,.*,,', text)
    assert re.search('(?m)^2024-03-01,"\'=1\\+1",0,.*,950,', text)
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["is_forecast"] for row in rows] == ["0", "0", "1"] * 2
    means = dataset("rivers.h5", "/states/mean").ravel()
    assert len(set(means)) > 2
    assert_close([row["level.mean"] for row in rows], means, relative=1e-12)
    refuses("exists", "export rivers.h5")
    refuses("must end in .csv", "export rivers.h5 -o rivers.c")


def test_there_may_be_more_series_than_a_model_may_have_fields():
    write("many.csv", "year,river,flow\n" + "".join(f"1,r{i},1000\n" for i in range(5000)))
    nestor(
        "filter nile.yaml --set filter.method=kalman --set 'data={file: many.csv, group: river}'"
        " -o many.h5"
    )
    assert "first 4 of 5000 series" in picture_of("many.h5")
    nestor("export many.h5")
    assert len(Path("many.export.csv").read_text().splitlines()) == 5001


def test_an_axis_of_positive_values_stops_at_zero():
    write("peak.csv", "time,episode,a\n0,1,0\n1,1,7\n2,1,0.01\n")
    picture = picture_of("peak.csv")
    assert ">7<" in picture
    assert not re.search(r">-\d", picture)


def test_a_solution_is_drawn_with_its_measurements():
    use_stored(2)
    write("rod.csv", Path("rod.csv").read_text() + "0.9,0.75,0.3\n")
    nestor("solve rod.yaml --force")
    stored = [dataset("rod.solve.h5", f"/measurements/{name}") for name in ("t", "x", "value")]
    assert_close(stored, list(table("rod.csv").values()), 1e-12)
    picture = picture_of("rod.solve.h5")
    for text in "u, with its measurements", "x = 0.25", "measured u, less":
        assert f">{text}" in picture
