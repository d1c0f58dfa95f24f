"""`labkit.toml`, which records the module and the student of a directory."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from labkit._utils.files import write_text
from labkit.exceptions import LabkitError
from labkit.io.tables import read_text

SETTINGS_FILE = "labkit.toml"


@dataclass(frozen=True)
class Settings:
    """`module` is a bundled module's name, or a module's path relative to the settings file."""

    module: str | None = None
    student: str | None = None


def read_toml(path: Path, advice: str) -> dict[str, Any]:
    """Return the contents of `path`, which are empty if it is missing. An error adds `advice`."""
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise LabkitError(f"{path.name} cannot be read: {error}. {advice}") from None


def read_settings(directory: Path) -> Settings:
    """Return the settings of `directory`, which are empty if it has no settings file."""
    advice = 'It needs lines such as module = "temporal" and student = "s123", with the quotes.'
    stored = {k.lower(): v for k, v in read_toml(directory / SETTINGS_FILE, advice).items()}
    values = [stored.get(key, "") for key in ("module", "student")]
    if not all(type(value) in (str, int) for value in values):
        raise LabkitError(f"{SETTINGS_FILE} has a module or student that is not text. {advice}")
    return Settings(*(str(value).strip() or None for value in values))


def write_settings(directory: Path, settings: Settings) -> None:
    """Write `settings` to the settings file of `directory`."""
    fields = {"module": settings.module, "student": settings.student}
    write_text(directory / SETTINGS_FILE, tomli_w.dumps({k: v for k, v in fields.items() if v}))


def is_marking() -> bool:
    """Return whether this process is the marker's kernel, whose data are already in place."""
    return bool(os.environ.get("LABKIT_MARKING"))
