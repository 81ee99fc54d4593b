import argparse
import asyncio
import socket
import sys
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from codemode_platform.first_start import set_up_once
from codemode_platform.management.base import PlatformCommand, setup_lock
from codemode_platform.supervisor import Supervised, Supervisor

_EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(PlatformCommand):
    help = "Migrate the database, then serve. A first start creates the admin and the demo tenant."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
        parser.add_argument("--workers", type=int, default=1, help="server processes (default: %(default)s)")
        parser.add_argument("--supervisor", type=int, help=argparse.SUPPRESS)  # a descriptor, from `--workers`

    def handle(self, *args: Any, **options: Any) -> None:
        host, workers = options["host"], options["workers"]
        _check_workers(workers)
        supervised = Supervised(options["supervisor"]) if options["supervisor"] else None
        bound = _bind(host, options["port"], is_shared=bool(supervised))
        port = bound.getsockname()[1]
        _settle_address(host, port)
        if workers > 1:
            with bound, _claim(*bound.getsockname()[:2]):
                self._set_up()
                asyncio.run(Supervisor(workers, host, port, self._say_ready).run())
            return

        from codemode_platform.runner import serve  # installs a reactor, which no other command wants

        if not supervised:
            self._set_up()
        serve(bound, supervised.report_ready if supervised else self._say_ready, supervised)

    def _set_up(self) -> None:
        with setup_lock():
            # Printed at once: if serving failed, the password would be lost.
            self._say(set_up_once())

    def _say_ready(self) -> None:
        self._say(f"Codemode is ready. Console: {settings.CODEMODE_PUBLIC_URL}/console/")

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _check_workers(workers: int) -> None:
    if workers < 1:
        raise CommandError("--workers must be 1 or more.")
    if workers > 1 and not settings.REDIS_URL:
        raise CommandError("--workers above 1 needs REDIS_URL, through which the processes share limits and streams.")
    if workers > 1 and sys.platform != "linux":
        raise CommandError("--workers above 1 needs Linux, which spreads a port's connections over its processes.")


def _bind(host: str, port: int, *, is_shared: bool) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, is_shared)
    try:
        bound.bind((host, port))
    except (OSError, OverflowError) as error:
        raise _cannot_listen(host, port, error) from None
    return bound


def _claim(host: str, port: int) -> socket.socket:
    """Two supervisors that started together could both bind the port, and their processes would silently share it."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0codemode {host} {port}")
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    return claim


def _cannot_listen(host: str, port: int, error: Exception) -> CommandError:
    return CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.")


def _settle_address(host: str, port: int) -> None:
    name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    settings.CODEMODE_PUBLIC_URL = settings.CODEMODE_PUBLIC_URL or f"http://{name}:{port}"
