"""The HTTP server. It listens on loopback, and every path starts with a secret token."""

import asyncio
import logging
import math
import secrets
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from labkit.exceptions import LabkitError
from labkit.grading.app.publisher import Publisher
from labkit.grading.app.session import Session
from labkit.grading.marks.journal import USERNAME, MarkEvent, hash_values
from labkit.grading.marks.sync import merge_marks
from labkit.grading.pages import render
from labkit.grading.students import get_feedback_path, to_single_line
from labkit.io.numbers import parse_numbers

HOSTS = ("127.0.0.1", "localhost")
TOKEN_FILE = ".token"
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class Handler(RequestHandler):
    """GET renders a page. POST makes one change, and responds with a path to show, if any."""

    def prepare(self) -> None:
        """Reject a foreign Host or Origin, or a wrong token."""
        request, token = self.request, self.settings["token"]
        origin = f"http://{request.host}"
        if request.host_name not in HOSTS or request.headers.get("Origin", origin) != origin:
            raise HTTPError(403)
        if not secrets.compare_digest(self.path_args[0].encode(), token.encode()):
            raise HTTPError(403, reason="Open the address that labkit mark printed")
        self.set_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "no-store")
        self.root = f"/{token}/"
        self.session: Session = self.settings["publisher"].session
        self.marker = to_single_line(unquote(self.get_cookie("marker") or "")) or USERNAME
        self.session.refresh_rows(max_age=1)

    def write_error(self, status_code: int, **details: Any) -> None:
        """Respond with the message of the exception, as text."""
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(str(details["exc_info"][1]))

    def get(self, _token: str, path: str) -> None:
        """Respond with the page at `path`. The class page's own links work here too."""
        session, rows = self.session, self.session.rows
        match path.split("/"):
            case [""]:
                self._write_page("home.html")
            case ["marking.js"]:
                self.set_header("Content-Type", "text/javascript")
                self.write(Path(__file__).with_name(path).read_bytes())
            case ["index.html"]:
                self._write_page(path, **render.describe_class(session.store, [*rows.values()]))
            case ["next", rule, after] if rule in session.answers:
                key = session.find_pending_answer(self.marker, rule, after)
                self.redirect(self.root + (f"answers/{rule}/{key}" if key else ""))
            case ["answers", rule, key] if any(key in k for k in session.answers.get(rule, ())):
                self._write_answer(rule, key)
            case ["students", key] | ["answers", _, key] if key in rows:
                self._write_page("student.html", key=key, row=rows[key])
            case _:
                pages = {get_feedback_path(row.student.id): row for row in rows.values()}
                if path not in pages:
                    raise HTTPError(404)
                self.write(render.render_feedback(session.store, pages[path]))

    def post(self, _token: str, path: str) -> None:
        """Save a mark or a guide item, or undo a change. An invalid one gets status 400."""
        try:
            if path == "undo":
                event = self.session.undo_change(self.marker)
                self.write(event.student and f"answers/{event.rule}/{hash_values(event.student)}")
            elif path == "item":
                self.session.save_item(self._read_draft(), self.get_argument("key"))
            elif targets := [target.split() for target in self.get_arguments("target")]:
                self.session.save_mark(self._read_draft(), targets)
        except (LabkitError, OSError, KeyError, ValueError):
            self.send_error(400, exc_info=sys.exc_info())

    def _read_draft(self) -> MarkEvent:
        rule, text, comment = (
            self.get_argument(name, "") for name in ("rule", "points", "comment")
        )
        # As in marks.csv. A browser's number field would drop the comma of 0,5 and give 5.
        number = float(parse_numbers(pd.Series([text], name="points"))[0]) if text else 0
        if not math.isfinite(number):
            raise LabkitError(f"Points must be a number, not '{text}'.")
        draft = MarkEvent(
            "", rule, round(number, 2) if text else None, comment.replace("\r\n", "\n")
        )
        parents, items = (tuple(self.get_arguments(name)) for name in ("parent", "item"))
        return replace(draft, parents=parents, items=items, author=self.marker)

    def _write_answer(self, rule: str, key: str) -> None:
        session, row = self.session, self.session.rows[key]
        index = next(index for index, keys in enumerate(session.answers[rule]) if key in keys)
        session.lease_answer(self.marker, rule, session.answers[rule][index])
        marks = [other.get_mark(rule) for other in session.rows.values() if rule in other.heads]
        comments = Counter(line for mark in marks for line in mark.comment.splitlines() if line)
        item_counts = Counter(item for mark in marks for item in mark.items)
        values = render.describe_run(session.store, row) | {"rule": rule, "key": key, "row": row}
        self._write_page(
            "answer.html", index=index, comments=comments, counts=item_counts, **values
        )
        asyncio.get_running_loop().call_later(0.2, self._cache_next_report, rule, key)

    def _cache_next_report(self, rule: str, key: str) -> None:
        """Parse the next answer's report, which can be slow, while the marker reads this one."""
        session = self.session
        if next_key := session.find_pending_answer(self.marker, rule, key):
            values = render.describe_run(session.store, session.rows[next_key])
            render.render_markdown(values["report"])

    def _write_page(self, template: str, **values: Any) -> None:
        values |= {"app": self, "session": self.session, "publisher": self.settings["publisher"]}
        self.write(render.render_page(template, self.session.store, **values))


def serve_marks(
    directory: Path,
    port: int,
    on_ready: Callable[[str, list[str]], object],
    merge: Iterable[Path] = (),
) -> list[str]:
    """Serve `directory` until interrupted, and return notices.

    `on_ready` is given the URL, and the notices from adding the marks of the copies `merge`.
    """
    publisher = Publisher(Session(directory))
    # The token outlives the process, so that open pages go on saving after a restart.
    (token_path := directory / TOKEN_FILE).touch()
    token_path.chmod(0o600)
    token_path.write_text(token := token_path.read_text().strip() or secrets.token_urlsafe(24))
    try:
        sockets = bind_sockets(port, HOSTS[0])
    except OSError as error:
        raise LabkitError(f"Cannot use port {port}: {error.strerror}. Pass --port.") from None
    notices = [notice for copy in merge for notice in merge_marks(copy, publisher.session.store)]

    async def run_server() -> None:
        # A refused mark is explained in the page, and a logged path would show the token.
        logging.getLogger("tornado.access").disabled = True
        application = Application([(r"/([^/]*)/?(.*)", Handler)], token=token, publisher=publisher)
        HTTPServer(application).add_sockets(sockets)
        on_ready(f"http://{HOSTS[0]}:{sockets[0].getsockname()[1]}/{token}/", notices)
        while True:
            await publisher.update_files()
            await asyncio.sleep(1 + len(publisher.session.rows) / 60)  # the class page grows too

    sys.setswitchinterval(0.0005)  # a request gets the GIL back from the publisher's thread sooner
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(run_server())
    asyncio.run(publisher.update_files(force_sync=True))
    return list(filter(None, [*publisher.notices, publisher.error]))
