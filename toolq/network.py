"""Addresses that toolq listens on or connects to."""

import errno
import ipaddress
import socket
from urllib.parse import urlsplit

from toolq.core.errors import SetupError


def is_loopback(host: str) -> bool:
    """Goes by the spelling alone: any other name could be made to point here by whoever owns it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def split_hosts(text: str) -> list[tuple[str, int | None]]:
    """Each host and port of a URL's `one:1,two:2`."""
    try:
        return [
            (each.hostname or "", each.port) for each in (urlsplit(f"//{h.strip()}") for h in text.split(","))
        ]
    except ValueError:
        # The library's own message quotes the text, which may be a piece of a password.
        raise ValueError("has a bad host or port (percent-encode any / # ? or @ in a password)") from None


def join_host(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def bind(host: str, port: int, option: str = "--port") -> socket.socket:
    """A socket that has the port but does not yet listen. An error names the option to change."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use. Stop what has it, or pick another with {option}."
            ) from None
        raise SetupError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    return listener
