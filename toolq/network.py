"""Addresses that toolq listens on."""

import errno
import ipaddress
import socket

from toolq.core.errors import SetupError


def is_loopback(host: str) -> bool:
    """Goes by the spelling alone: any other name could be made to point here by whoever owns it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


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
