"""The kernel state between the notebooks of one assignment."""

import pytest


@pytest.mark.slow
def test_reset_kernel_restores_names_that_ipython_defines(run_cells):
    reset = "from labkit.execution.questions import reset_kernel; reset_kernel(0)"
    check = "assert callable(open) and isinstance(In, list) and 'close' not in globals()"
    execution = run_cells(reset, "open = close = In = 1.5", reset, check)
    assert execution.failed_cell is None
