"""What the tests of the built program share. docs/architecture.md says how to run them."""

from harness.checks import assert_close, assert_estimate, assert_same_result
from harness.files import attribute, dataset, edit, table, use_shared_data, write
from harness.program import (
    BUILD,
    NETWORK,
    ROOT,
    TINY,
    WRITTEN,
    command_line,
    fails,
    nestor,
    refuses,
    stop_early,
    summary,
)

__all__ = [
    "BUILD",
    "NETWORK",
    "ROOT",
    "TINY",
    "WRITTEN",
    "assert_close",
    "assert_estimate",
    "assert_same_result",
    "attribute",
    "command_line",
    "dataset",
    "edit",
    "fails",
    "nestor",
    "refuses",
    "stop_early",
    "summary",
    "table",
    "use_shared_data",
    "write",
]
