"""Execute notebooks on real kernels: trusted ones unconfined, and submitted ones in a sandbox."""

from labkit.execution.run import Execution, run_notebook

__all__ = ["Execution", "run_notebook"]
