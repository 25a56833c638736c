"""The app's server. It answers only this computer's browser, and only under a secret address."""

import hmac
import logging
import secrets
import socket
from contextvars import copy_context
from pathlib import Path

import flask
import waitress

from domi_jax.core.errors import DomiError, check_count, keyword
from domi_jax.core.files import JsonObject
from domi_jax.labelling.app import results
from domi_jax.labelling.app.session import Handler, NotReadyError, RefusedError, Session
from domi_jax.labelling.pictures import FULL_SIZE, GRID_SIZE, media_type

LOOPBACK, USUAL_PORT = "127.0.0.1", 8765
_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MAX_REQUEST_BYTES = 2**23
# Replies up to this size are not buffered on disk, so that the page opens even if that is full.
_MAX_REPLY_BYTES_IN_MEMORY = 2**28
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_WRONG_ADDRESS = (
    "This is not the address of a running domi label. Open the one that it has printed.\n"
)


class Server:
    """It prefers `USUAL_PORT`, since a browser remembers the person's name for each port."""

    def __init__(self, session: Session, port: int | None = None) -> None:
        server_socket, token = _open_socket(port), secrets.token_urlsafe(18)
        self.address = f"http://{LOOPBACK}:{server_socket.getsockname()[1]}/{token}/"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid asks for many photos
        self._server = waitress.create_server(
            create_app(session, token),
            sockets=[server_socket],
            threads=8,
            max_request_body_size=_MAX_REQUEST_BYTES,
            inbuf_overflow=_MAX_REQUEST_BYTES,
            outbuf_overflow=_MAX_REPLY_BYTES_IN_MEMORY,
        )

    def run(self) -> None:
        """Serve until Ctrl-C."""
        self._server.run()

    def close(self) -> None:
        """Stop `run`, from another thread."""
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(self._server.close)


def _open_socket(port: int | None) -> socket.socket:
    """On `port`, or for None on the usual port or else any free one."""
    if port is not None:
        check_count("port", port, low=0, high=65535)
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_socket(0)
        raise DomiError(
            f"cannot listen on {keyword('port', port)}: {error.strerror}; give another, or none"
        ) from error


def create_app(session: Session, token: str) -> flask.Flask:
    app, context = flask.Flask(__name__, static_folder=None), copy_context()
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def refuse_other_pages() -> tuple[str, int, dict[str, str]] | None:
        request = flask.request
        # Another site may point its own name at this computer, or post to it from its own pages.
        host, path_token = request.headers.get("Host", ""), request.path.split("/")[1]
        is_own_page = host.partition(":")[0] in (LOOPBACK, "localhost")
        is_own_page &= request.headers.get("Origin") in (None, f"http://{host}")
        if is_own_page and hmac.compare_digest(path_token.encode(), token.encode()):
            return None
        return _WRONG_ADDRESS, 403, {"Content-Type": "text/plain"}

    @app.after_request
    def with_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(DomiError)
    def error_reply(error: DomiError) -> tuple[dict[str, str], int]:
        """The page sends its request again after any status but 400."""
        status = {RefusedError: 400, NotReadyError: 503}.get(type(error), 500)
        return {"error": str(error)}, status

    @app.get(f"/{token}/", defaults={"name": "index.html"})
    @app.get(f"/{token}/<name>")
    def static(name: str) -> flask.Response:
        return flask.send_from_directory(
            _STATIC, name, mimetype=_MEDIA_TYPES.get(Path(name).suffix)
        )

    @app.get(f"/{token}/picture/<key>")
    def picture(key: str) -> flask.Response:
        content = session.picture(key, GRID_SIZE if "small" in flask.request.args else FULL_SIZE)
        headers = {"Cache-Control": "private, max-age=3600"}
        return flask.Response(content, mimetype=media_type(content), headers=headers)

    def route(name: str, handler: Handler) -> None:
        method, path = name.split()

        def view(**path_parts: str) -> JsonObject | flask.Response:
            body = [flask.request.get_json()] if method == "POST" else []
            if body and not isinstance(body[0], dict):
                raise RefusedError("a request must be a JSON object")
            # The command's context makes messages name options by their flags, in any thread.
            handler_here = flask.copy_current_request_context(handler)
            return context.copy().run(handler_here, *body, **path_parts) or {}

        app.add_url_rule(f"/{token}/api/{path}", name, view, methods=[method])

    for name, handler in (session.routes() | results.routes(session)).items():
        route(name, handler)
    return app
