"""Serves the files in static/. They hold no data, so they need no key."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Request, Response

from toolq.core.errors import not_found

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).with_name("static")
# Not `mimetypes`, which believes the system's tables: under nosniff a wrong type stops the page.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",  # the browser asks each time, so an upgrade shows at once
}


@router.api_route("/", methods=["GET", "HEAD"])
def console_page(request: Request) -> Response:
    return _serve(request, _FOLDER / "index.html")


@router.api_route("/docs", methods=["GET", "HEAD"])
def reference_page(request: Request) -> Response:
    return _serve(request, _FOLDER / "docs.html")


@router.api_route("/console/{name}", methods=["GET", "HEAD"])
def asset(request: Request, name: str) -> Response:
    # The name is looked for among the files, and never made into a path.
    for file in _FOLDER.iterdir():
        if file.name == name and file.suffix in (".css", ".js", ".svg"):
            return _serve(request, file)
    raise not_found("file of the console", name)


def _serve(request: Request, file: Path) -> Response:
    request.app.state.gate.refuse_other_sites(request.headers)
    content = file.read_bytes()
    headers = _HEADERS | {"etag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if headers["etag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[file.suffix])
