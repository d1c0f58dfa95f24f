"""The code comparison, on the model-written solutions of benchmarks/similarity.py."""

import ast
import re
import shutil
import tomllib
from pathlib import Path

from labkit.course.fingerprints import compute_fingerprint, is_fingerprint_current
from labkit.course.modules import find_module
from labkit.course.release_settings import ReleaseSettings
from labkit.grading.similarity import find_similar_groups

CORPUS = Path(__file__).parents[2] / "benchmarks" / "similarity_corpus.toml"
MODULE = find_module("temporal")


def test_similarity_lists_only_the_disguised_copy_whatever_the_template():
    corpus = tomllib.loads(CORPUS.read_text("utf-8"))
    sources = {f"{task}{n}": text for task in corpus for n, text in enumerate(corpus[task])}
    renamed = re.sub(r"\b(study|folds|result)\b", r"my_\1", sources["temporal1"])
    sources["copy"] = ast.unparse(ast.parse(renamed)).replace("(", "(  # my own work\n")
    template = {"checkpoint.ipynb": MODULE.render_template_notebook().encode()}
    assert compute_fingerprint(MODULE, template) == ()
    fingerprints = {
        name: compute_fingerprint(MODULE, template | {"work.py": source.encode()})
        for name, source in sources.items()
    }
    groups = find_similar_groups(fingerprints, ReleaseSettings().similarity)
    assert groups == [(["temporal1", "copy"], 1)]


def test_stored_fingerprint_is_stale_once_the_solution_changes(tmp_path):
    module = find_module(shutil.copytree(MODULE.directory, tmp_path / "copy"))
    shutil.copytree(MODULE.template, module.template)
    assert is_fingerprint_current(module)
    path = module.source / "portfolio.py"
    path.write_text(path.read_text("utf-8").partition("# ## 11.")[0], "utf-8")
    assert not is_fingerprint_current(module)
