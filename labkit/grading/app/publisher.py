"""Keep marks.csv, the gradebook and the pages up to date while the app runs."""

import asyncio

from labkit.exceptions import LabkitError
from labkit.grading.app.session import Session
from labkit.grading.gradebook import Row
from labkit.grading.marks.marksheet import MARKS_FILE
from labkit.grading.marks.sync import sync_marksheet
from labkit.grading.pages.render import write_outputs
from labkit.grading.store import lock_directory, open_store


class Publisher:
    """Writes in a thread, so that no request waits. `notices` and `error` are for the markers."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.notices: list[str] = []
        self.error = ""
        self._published_rows: dict[str, Row] = {}
        self._sheet_mtime = -1

    async def update_files(self, *, force_sync: bool = False) -> None:
        """Write the outputs of the rows that changed, and synchronize marks.csv if it was edited.

        marks.csv only grows, so it is not given every intermediate state of a mark.
        """
        session = self.session
        try:
            with lock_directory(session.directory, timeout=0):
                if force_sync or self._get_sheet_mtime() != self._sheet_mtime:
                    self.notices = await asyncio.to_thread(self._sync_sheet)
                session.refresh_rows()
                rows, published = dict(session.rows), self._published_rows
                if changed := [row for key, row in rows.items() if row != published.get(key)]:
                    arguments = session.store, list(rows.values()), self.notices, changed
                    await asyncio.to_thread(write_outputs, *arguments)
                self._published_rows, self.error = rows, ""
        except (LabkitError, OSError) as error:
            self.error = f"Marks are saved, but gradebook.csv and feedback/ are behind. {error}"

    def _sync_sheet(self) -> list[str]:
        try:
            return sync_marksheet(open_store(self.session.directory))
        except (LabkitError, OSError) as error:
            return [f"{MARKS_FILE} was not synchronized. {error}"]
        finally:
            self._sheet_mtime = self._get_sheet_mtime()

    def _get_sheet_mtime(self) -> int:
        path = self.session.directory / MARKS_FILE
        return path.stat().st_mtime_ns if path.exists() else 0
