"""Finds the connections that an import has left open, which forked processes would share."""

import os
import socket
from contextlib import suppress

import psutil

_SQLITE_HEADER = b"SQLite format 3\0"


def open_connections() -> dict[int, str]:
    """The server or the SQLite file that each of this process's descriptors is connected to."""
    process, found = psutil.Process(), {}
    sockets = process.net_connections("all")
    listening = {each.laddr[1] for each in sockets if each.status == psutil.CONN_LISTEN}
    for each in sockets:
        # Datagrams do not mix, and a connection to a port of this process is a client's, such as a scraper's.
        if each.type != socket.SOCK_STREAM or (each.family != socket.AF_UNIX and each.laddr[1] in listening):
            continue
        with suppress(OSError), socket.fromfd(each.fd, each.family, each.type) as copy:
            if peer := copy.getpeername():
                found[each.fd] = f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else str(peer)
    for file in process.open_files():
        with suppress(OSError):
            if os.pread(file.fd, len(_SQLITE_HEADER), 0) == _SQLITE_HEADER:
                found[file.fd] = file.path
    return found
