"""An MCP server on loopback whose every move a test can see and steer."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

READ = {"readOnlyHint": True}
WRITE = {"readOnlyHint": False, "destructiveHint": False}


def tool(name, annotations=None, description="", **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": annotations}


class HttpReply(Exception):
    """Raised in a hook, to answer with this in place of MCP. A status of 0 drops the connection."""

    def __init__(self, status, headers=None, body=b""):
        self.status, self.headers, self.body = status, headers or {}, body


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler, host="127.0.0.1"):
        super().__init__((host, 0), handler)
        self.origin = f"http://{host}:{self.server_port}"
        self.connections = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def process_request(self, request, address):
        self.connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        """Tests drop connections on purpose."""

    def stop(self):
        self.shutdown()
        self.socket.close()
        for connection in self.connections:
            self.shutdown_request(connection)


class Upstream(LoopbackServer):
    def __init__(self):
        super().__init__(Handler)
        self.url = f"{self.origin}/mcp"
        self.tools = [
            tool("add", READ, "Add two numbers", a={"type": "number"}, b={"type": "number"}),
            tool("echo", READ, "Return the arguments"),
            tool("raw", READ, "Return the given result as it is", result={}),
            tool("headers", READ, "Return the request's headers"),
            tool("wait", READ, "Answer when the gate opens"),
            tool("save", WRITE, "Save a record"),
            tool("slow_save", WRITE, "Save a record when the gate opens"),
            tool("wipe", {"destructiveHint": True}, "Delete a record"),
            tool("bare"),
        ]
        self.page_size = 4
        self.calls = []
        self.paths = set()
        self.listeners = []
        self.announces_changes = False
        self.gate = threading.Event()
        self.session = "first"
        self.answers_in_events = False
        self.hook = lambda message: None

    def source(self, **settings):
        return {"name": "up", "kind": "mcp", "url": self.url, **settings}

    def stop(self):
        self.gate.set()
        super().stop()

    def result(self, method, params, headers):
        if method == "initialize":
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": self.announces_changes}}}
        if method == "tools/list":
            start = int(params.get("cursor", 0))
            end = start + self.page_size
            return {"tools": self.tools[start:end], **({"nextCursor": str(end)} if end < len(self.tools) else {})}
        name, arguments = params["name"], params["arguments"]
        self.calls.append((name, arguments))
        if name in ("wait", "slow_save"):
            self.gate.wait(30)
        if name == "raw":
            return arguments["result"]
        value = (
            {"sum": arguments["a"] + arguments["b"]} if name == "add" else headers if name == "headers" else arguments
        )
        return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status, headers=None, body=b""):
        if not status:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class Handler(QuietHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.server.listeners.append(self.wfile)
        self.rfile.read()

    def do_POST(self):
        upstream, message = self.server, json.loads(self.body())
        upstream.paths.add(self.path)
        try:
            upstream.hook(message)
        except HttpReply as reply:
            return self.reply(reply.status, reply.headers, reply.body)
        if message["method"] != "initialize" and self.headers.get("Mcp-Session-Id") != upstream.session:
            return self.reply(404 if "Mcp-Session-Id" in self.headers else 400)
        if "id" not in message:
            return self.reply(202)
        result = upstream.result(message["method"], message["params"], dict(self.headers))
        body, kind = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), "application/json"
        if upstream.answers_in_events:
            note = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})
            body, kind = f": hi\r\n\r\nid: 1\ndata:\n\ndata: {note}\n\ndata: {body}\r\n\r\n", "text/event-stream"
        return self.reply(200, {"Content-Type": kind, "Mcp-Session-Id": upstream.session}, body.encode())
