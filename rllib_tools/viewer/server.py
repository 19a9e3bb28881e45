"""Serves the page on this machine, to those who have its token."""

import gzip
import inspect
import logging
import secrets
import socket

import flask
import orjson
from werkzeug.serving import BaseWSGIServer, make_server

from rllib_tools.viewer.answers import Answers
from rllib_tools.viewer.page import build_page

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise OSError(
            f"Cannot listen on port {port}: {error}. Give another --port, or 0 for any free one."
        ) from error


def build_server(listener: socket.socket, answers: Answers) -> tuple[BaseWSGIServer, str]:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    port, token = listener.getsockname()[1], secrets.token_hex(24)
    app = _build_app(answers, token)
    server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
    return server, f"http://{HOST}:{port}/?token={token}"


def _build_app(answers: Answers, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    # With any port, since a tunnel may change it.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    routes = {name: getattr(answers, name) for name in vars(Answers) if not name.startswith("_")}

    @app.before_request
    def check_token() -> None:
        # Not in a cookie, which a browser would also send to other users' ports on this machine.
        if not secrets.compare_digest(flask.request.args.get("token", "").encode(), token.encode()):
            flask.abort(403, "Open the address that `rllib-tools view` printed, with its token.")

    @app.get("/")
    def page() -> flask.Response:
        # In another site's frame, the page itself would ask for the replay that its address names.
        headers = {"Content-Security-Policy": "frame-ancestors 'none'", "X-Frame-Options": "DENY"}
        headers["Referrer-Policy"] = "no-referrer"
        return flask.Response(build_page(), headers=headers)

    @app.get("/api/<name>")
    def answer(name: str) -> flask.Response:
        # Another site could not read the answer, but it could set a replay going.
        if flask.request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            flask.abort(403)
        if name not in routes:
            flask.abort(404)
        try:
            arguments = flask.request.args.items()
            given = {key: orjson.loads(value) for key, value in arguments if key != "token"}
            inspect.signature(routes[name]).bind(**given)
        except (ValueError, TypeError):
            flask.abort(400)
        try:
            return _json(routes[name](**given))
        except (ValueError, OSError) as error:
            return _json({"error": str(error)})

    return app


def _json(data: object) -> flask.Response:
    response = flask.Response(orjson.dumps(data), mimetype="application/json")
    response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
    if flask.request.accept_encodings["gzip"]:
        response.set_data(gzip.compress(response.get_data(), 1))
        response.content_encoding = "gzip"
    return response
