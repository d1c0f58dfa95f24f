"""The directories of the bundled lessons, fixtures and templates, in a wheel or a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
LESSONS, FIXTURES, TEMPLATES = ROOT / "lessons", ROOT / "fixtures", ROOT / "submissions_template"
