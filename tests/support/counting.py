"""An upstream in a process of its own, which notes every write in a file. It can be killed and started again."""

import sys
import time
from pathlib import Path

from tests.support.platform import ROOT
from tests.support.processes import eventually
from tests.support.services import Service
from tests.support.upstream import Upstream


class CountingUpstream(Service):
    def command(self):
        main = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from {__name__} import main; main()"
        return [sys.executable, "-c", main, str(self.port)]

    def source(self):
        return {"name": "up", "kind": "mcp", "url": f"http://127.0.0.1:{self.port}/mcp"}

    @property
    def writes(self):
        file = self.folder / "writes"
        return file.read_text().split() if file.exists() else []

    def answer(self, name):
        """Lets the `slow_save` of that name return."""
        (self.folder / name).touch()


class _Server(Upstream):
    def server_bind(self):
        self.server_address = ("127.0.0.1", int(sys.argv[1]))
        super().server_bind()

    def result(self, method, params, headers):
        if method != "tools/call":
            return super().result(method, params, headers)
        name = params["arguments"]["name"]
        with Path("writes").open("a") as file:
            file.write(f"{name}\n")
        if params["name"] == "slow_save":
            eventually(Path(name).exists, 120)
        time.sleep(0.03)  # so that a fault finds writes in flight
        return {"content": [{"type": "text", "text": name}]}


def main():
    _Server().serve_forever()
