import socket
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from codemode_platform.first_start import set_up_once
from codemode_platform.management.base import PlatformCommand, setup_lock

_EVERY_ADDRESS = ("0.0.0.0", "::")


class Command(PlatformCommand):
    help = "Migrate the database, then serve. A first start creates the admin and the demo tenant."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
        parser.add_argument("--workers", type=int, default=1, help="server processes (default: %(default)s)")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] != 1:
            raise CommandError("--workers must be 1: several processes need REDIS_URL, which is not supported yet.")
        bound = _bind(options["host"], options["port"])
        _settle_address(options["host"], bound.getsockname()[1])

        from codemode_platform.runner import serve  # installs a reactor, which no other command wants

        with setup_lock():
            # Printed at once: if serving failed, the password would be lost.
            self._say(set_up_once())
        serve(bound, lambda: self._say(f"Codemode is ready. Console: {settings.CODEMODE_PUBLIC_URL}/console/"))

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _bind(host: str, port: int) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    return bound


def _settle_address(host: str, port: int) -> None:
    name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    settings.CODEMODE_PUBLIC_URL = settings.CODEMODE_PUBLIC_URL or f"http://{name}:{port}"
