"""Where the web server listens."""

import argparse
import errno
import http.client
import ipaddress
import socket
import time
from contextlib import closing
from dataclasses import dataclass

from consoleapp.embedded import SetupError

DEFAULT_PORT = 8000
BACKLOG = 1024


def port_number(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"a port is a number from 1 to 65535, not {text!r}")
    return int(text)


@dataclass(frozen=True)
class Address:
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def resolve(cls, host: str, port: int) -> "Address":
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise SetupError(f"Cannot listen on {host!r}: {error}.") from None
        ipv4_first = min(found, key=lambda entry: entry[0])
        return cls(ipaddress.ip_address(ipv4_first[4][0]), port)

    @property
    def host(self) -> str:
        """The name to reach it by from this machine."""
        if self.ip.is_unspecified:
            return "127.0.0.1" if self.ip.version == 4 else "[::1]"
        return str(self.ip) if self.ip.version == 4 else f"[{self.ip}]"

    @property
    def names(self) -> str:
        """The Host headers to accept. Beyond loopback they cannot be known, and sign-in guards every page."""
        return self.host if self.ip.is_loopback else "*"

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def listen(self, wait_seconds: float = 2.0) -> socket.socket:
        """The one socket that all web processes accept from."""
        family = socket.AF_INET if self.ip.version == 4 else socket.AF_INET6
        deadline = time.monotonic() + wait_seconds  # the web server of a killed `serve` takes a moment to go
        while True:
            try:
                return socket.create_server((str(self.ip), self.port), family=family, backlog=BACKLOG)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise SetupError(f"Cannot listen on {self.ip}, port {self.port}: {error.strerror}.") from None
                if time.monotonic() >= deadline:
                    raise SetupError(f"Port {self.port} is in use. Choose another with --port.") from None
            time.sleep(0.05)

    def connect(self, timeout: float) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(f"{self.host}:{self.port}", timeout=timeout))

    def is_ready(self) -> bool:
        try:
            with self.connect(timeout=1) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
