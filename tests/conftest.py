"""Gives each test a folder of its own, and checks on request that no test is vacuous."""

import shutil

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, program  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--vacuity",
        action="store_true",
        help="replace nestor with a program that does nothing, and require every test to fail",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--vacuity"):
        items[:] = [item for item in items if not item.get_closest_marker("without_nestor")]
        for item in items:
            item.add_marker(pytest.mark.xfail(strict=True, reason="nestor does nothing"))


@pytest.fixture(autouse=True)
def folder(request, tmp_path, monkeypatch):
    """The working folder, which holds a copy of every example and every test model."""
    for name, value in program.build_environment().items():
        monkeypatch.setenv(name, value)
    # Where there is a real GPU, every small run would say that it takes the CPU.
    if request.path.parent.name != "gpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if request.config.getoption("--vacuity"):
        monkeypatch.setenv("NESTOR", shutil.which("true"))
    for path in [*ROOT.glob("examples/*/*"), *ROOT.glob("tests/models/*.*")]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    failures = request.session.testsfailed
    yield tmp_path
    # Each folder holds a megabyte, so only those of failures are kept.
    if request.session.testsfailed == failures:
        shutil.rmtree(tmp_path, ignore_errors=True)
