"""Count the false alarms of the code comparison on honest solutions, and the copies that it finds.

    python benchmarks/similarity.py

A copy has its variables renamed, its layout and quotes changed, and comments and a line added.
"""

import ast
import time
import tomllib
from itertools import combinations
from pathlib import Path

import numpy as np

from labkit.course.fingerprints import compute_fingerprint, get_solution_fingerprint
from labkit.course.modules import find_module
from labkit.course.release_settings import ReleaseSettings
from labkit.grading.similarity import MIN_HASH_COUNT, find_similar_groups

MODULE, THRESHOLD = find_module("temporal"), ReleaseSettings().similarity


def disguise_source(source: str) -> str:
    tree = ast.parse(source)
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
    for node in nodes:
        node.id = f"my_{node.id}" if node.id in assigned else node.id
    return ast.unparse(tree).replace("\n", "  # my own work\n\n") + "\nprint('done')"


def hash_source(source: str) -> tuple[int, ...]:
    return compute_fingerprint(MODULE, {"solution.py": source.encode()})


def compare_pair(first: tuple[int, ...], second: tuple[int, ...]) -> float:
    """Return the similarity of two fingerprints, which is 0 if one is too short to compare."""
    groups = find_similar_groups({"first": first, "second": second}, 0)
    return groups[0][1] if groups else 0


def main() -> None:
    corpus = tomllib.loads(Path(__file__).with_name("similarity_corpus.toml").read_text())
    for task, sources in corpus.items():
        fingerprints = list(map(hash_source, sources))
        reference = [get_solution_fingerprint(MODULE)] if task == "temporal" else []
        honest = [compare_pair(*pair) for pair in combinations(fingerprints + reference, 2)]
        copies = [compare_pair(hash_source(s), hash_source(disguise_source(s))) for s in sources]
        print(
            f"{task}: {sum(len(f) >= MIN_HASH_COUNT for f in fingerprints)} of {len(sources)} are",
            f"long enough; {sum(value >= THRESHOLD for value in honest)} false alarms in",
            f"{len(honest)} pairs (highest {max(honest):.2f});",
            f"{sum(value >= THRESHOLD for value in copies)} copies found (min {min(copies):.2f})",
        )
    rng = np.random.default_rng(0)
    for count in (100, 1000):
        hashes = {str(n): rng.choice(4000, 800, replace=False).tolist() for n in range(count)}
        start = time.process_time()
        find_similar_groups(hashes, THRESHOLD)
        print(f"{count} students: {time.process_time() - start:.2f} CPU seconds")


if __name__ == "__main__":
    main()
