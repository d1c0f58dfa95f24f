"""Keep a notebook's assertions about its own data from stopping a rerun on other data."""

import ast
from typing import Any

from labkit.leakage.seeds import fix_seeds


class _AssertionRemover(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """Keep evaluating the condition, which may have side effects."""
        return ast.copy_location(ast.If(node.test, [ast.Pass()], []), node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Keep an assertion that may be control flow."""
        return node if node.handlers else self.generic_visit(node)


def prepare_rerun(shell: Any) -> None:
    """Fix the random seeds, and ignore failed `assert` statements in the later cells of `shell`."""
    fix_seeds()
    shell.ast_transformers.append(_AssertionRemover())
