"""A real nginx, on the configuration in deploy/."""

from tests.support.platform import ROOT
from tests.support.services import Service, program

BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx(Service):
    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.nodes = []

    def command(self):
        site = (ROOT / "deploy/nginx.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{self.port}")
        for number, node in enumerate(self.nodes, 1):
            site = site.replace(f"node{number}:8000", f"127.0.0.1:{node.port}")
        paths = "".join(f"{name}_temp_path {name};" for name in BUFFERS)
        main = "daemon off; master_process off; pid pid; events {}"
        (self.folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{site} }}")
        return [program("nginx"), "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr"]
