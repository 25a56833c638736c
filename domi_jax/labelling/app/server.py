"""The app's server. It answers only this computer's browser, and only under a secret address."""

import hmac
import logging
import secrets
import socket
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path
from typing import Any

import flask
import waitress

from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.labelling.app.session import NotReadyError, RefusedError, Session
from domi_jax.labelling.rounds.pictures import LARGE, SMALL, media_type

LOOPBACK, USUAL_PORT = "127.0.0.1", 8765
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MOST_BYTES = 2**23  # of a request
_IN_MEMORY = 2**28  # bytes of an answer, so that a full disk cannot keep the page from opening
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_ENTRY = "This is not the address of a running domi label. Open the one that it has printed.\n"


class Server:
    """Without a `port` it takes the usual one, so that a browser remembers the person's name."""

    def __init__(self, session: Session, port: int | None = None) -> None:
        listening, token = _listening(port), secrets.token_urlsafe(18)
        self.address = f"http://{LOOPBACK}:{listening.getsockname()[1]}/{token}/"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid asks for many photos
        self._server = waitress.create_server(
            app_of(session, token),
            sockets=[listening],
            threads=8,
            max_request_body_size=_MOST_BYTES,
            inbuf_overflow=_MOST_BYTES,
            outbuf_overflow=_IN_MEMORY,
        )

    def run(self) -> None:
        """Until Ctrl-C."""
        self._server.run()

    def close(self) -> None:
        """From another thread."""
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(self._server.close)


def _listening(port: int | None) -> socket.socket:
    if port is not None:
        check_count("port", port, low=0, high=65535)
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise DomiError(
            f"cannot listen on {keyword('port', port)}: {error.strerror}; give another, or none"
        ) from error


def app_of(session: Session, token: str) -> flask.Flask:
    app, context = flask.Flask(__name__, static_folder=None), copy_context()
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def guard() -> tuple[str, int, dict[str, str]] | None:
        request = flask.request
        # Another site may point its own name at this computer, or post to it from its own pages.
        host, given = request.headers.get("Host", ""), request.path.split("/")[1]
        is_ours = host.partition(":")[0] in (LOOPBACK, "localhost")
        is_ours &= request.headers.get("Origin") in (None, f"http://{host}")
        if is_ours and hmac.compare_digest(given.encode(), token.encode()):
            return None
        return _NO_ENTRY, 403, {"Content-Type": "text/plain"}

    @app.after_request
    def with_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(DomiError)
    def refusal(error: DomiError) -> tuple[dict[str, str], int]:
        """The page tries again after anything but a 400."""
        status = {RefusedError: 400, NotReadyError: 503}.get(type(error), 500)
        return {"error": str(error)}, status

    @app.get(f"/{token}/", defaults={"name": "index.html"})
    @app.get(f"/{token}/<name>")
    def static(name: str) -> flask.Response:
        return flask.send_from_directory(_STATIC, name, mimetype=_TYPES.get(Path(name).suffix))

    @app.get(f"/{token}/picture/<key>")
    def picture(key: str) -> flask.Response:
        content = session.picture(key, SMALL if "small" in flask.request.args else LARGE)
        headers = {"Cache-Control": "private, max-age=3600"}
        return flask.Response(content, mimetype=media_type(content), headers=headers)

    def route(method: str, path: str, call: Callable[..., Any]) -> None:
        def view(**parts: str) -> Any:
            body = [flask.request.get_json()] if method == "POST" else []
            if body and not isinstance(body[0], dict):
                raise RefusedError("a request must be a JSON object")
            # Messages name options as the command spells them, in whichever thread.
            return context.copy().run(call, *body, **parts) or {}

        app.add_url_rule(f"/{token}/api/{path}", f"{method} {path}", view, methods=[method])

    route("GET", "campaign", session.campaign)
    route("GET", "answers", session.answers)
    route("GET", "cells/<key>", session.cells)
    route("GET", "analysis", session.analysis)
    route("POST", "labels", session.save)
    route("POST", "task", session.set_task)
    route("POST", "analysis", lambda body: session.analyse())
    route("POST", "rounds", session.ask)
    return app
