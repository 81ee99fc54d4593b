"""Counts the tokens of one task, with and without code mode, on a catalog of 500 tools.

    python -m benchmarks.tokens FOLDER    # FOLDER/tools.json lists the MCP tools that pad the catalog

The model's side is scripted. Every reply comes from a running server.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.harness import server
from tests.support.platform import MCP_HEADERS, Tenant, http
from tests.support.upstream import READ, WRITE, Upstream, tool

CATALOG_SIZE = 500
TOKENIZER = "openai-community/gpt2"
TASK = "Find the three customers who owe the most on overdue invoices, and open a ticket for each one's account owner."
QUERIES = ["list overdue invoices", "get a customer's account owner", "open a ticket"]
SCRIPT = """\
const owed = {};
for (let page = 1; page; ) {
  const { invoices, next_page } = await callTool("up_list_invoices", { status: "overdue", page });
  for (const { customer_id, amount } of invoices) owed[customer_id] = (owed[customer_id] ?? 0) + amount;
  page = next_page;
}
const top = Object.entries(owed).sort((a, b) => b[1] - a[1]).slice(0, 3);
return Promise.all(top.map(async ([id, amount]) => {
  const { name, owner } = await callTool("up_get_customer", { id });
  const ticket = await callTool("up_open_ticket", { assignee: owner, title: `${name} owes ${amount}` });
  return { name, amount, ticket: ticket.id };
}));"""

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
Call = tuple[str, dict[str, Any]]
Rpc = Callable[[str, dict[str, Any]], dict[str, Any]]


def record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


INVOICE = record(id=STRING, customer_id=STRING, amount=INTEGER, currency=STRING, status=STRING, due=STRING)
TASK_TOOLS = [
    tool(
        "list_invoices", READ, "List invoices by status, 50 a page.", status={"enum": ["paid", "overdue"]}, page=INTEGER
    )
    | {"outputSchema": record(invoices={"type": "array", "items": INVOICE}, next_page={"type": ["integer", "null"]})},
    tool("get_customer", READ, "Get a customer, with the owner of the account.", id=STRING)
    | {"outputSchema": record(id=STRING, name=STRING, owner=STRING)},
    tool("open_ticket", WRITE, "Open a ticket and assign it.", assignee=STRING, title=STRING)
    | {"outputSchema": record(id=INTEGER)},
]


class Billing(Upstream):
    def __init__(self, tools: list[dict[str, Any]]) -> None:
        super().__init__()
        self.tools, self.page_size = tools, len(tools)
        self.tickets: list[dict[str, Any]] = []
        draw = random.Random(1).randint
        self.invoices = [
            {"id": f"INV-{number}", "customer_id": f"C-{draw(1, 40)}", "amount": draw(50, 9000), "currency": "EUR"}
            | {"status": "overdue", "due": f"2026-{draw(1, 12):02}-{draw(1, 28):02}"}
            for number in range(1000, 1120)
        ]

    def result(self, method: str, params: dict[str, Any], headers: dict[str, str]) -> dict[str, Any]:
        if method != "tools/call":
            return super().result(method, params, headers)
        value = getattr(self, params["name"])(**params["arguments"])
        return {"content": [{"type": "text", "text": compact(value)}], "structuredContent": value}

    def list_invoices(self, status: str, page: int) -> dict[str, Any]:
        found = [invoice for invoice in self.invoices if invoice["status"] == status]
        return {"invoices": found[page * 50 - 50 : page * 50], "next_page": page + 1 if found[page * 50 :] else None}

    def get_customer(self, id: str) -> dict[str, Any]:
        return {"id": id, "name": f"Customer {id[2:]} Ltd", "owner": f"owner{int(id[2:]) % 5}@example.com"}

    def open_ticket(self, **ticket: str) -> dict[str, Any]:
        self.tickets.append(ticket)
        return {"id": len(self.tickets)}

    def rpc(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(self.url, json=request, headers=MCP_HEADERS | {"Mcp-Session-Id": self.session}).json()


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Conversation:
    """Counts what a model reads and writes. At each turn it reads all that came before."""

    def __init__(self, rpc: Rpc, tokenizer: Tokenizer, shown: int | None = None) -> None:
        self._rpc = rpc
        self._tokenizer = tokenizer.compile()
        tools = rpc("tools/list", {})["result"]["tools"][:shown]
        self.definitions = self._count(
            compact([{key: one[key] for key in ("name", "description", "inputSchema")} for one in tools])
        )
        self.turns = self.written = self.results = self.read = 0

    @property
    def context(self) -> int:
        return self.definitions + self._count(TASK) + self.written + self.results

    def turn(self, calls: list[Call]) -> list[str]:
        self.turns += 1
        self.read += self.context
        texts = []
        for name, arguments in calls:
            call = {"name": name, "arguments": arguments}
            result = self._rpc("tools/call", call)["result"]
            assert not result.get("isError"), result
            texts.append("\n".join(block["text"] for block in result["content"]))
            self.written += self._count(compact(call))
            self.results += self._count(texts[-1])
        return texts

    def _count(self, text: str) -> int:
        return len(self._tokenizer.encode(text).ids)


def call_directly(chat: Conversation) -> None:
    owed: Counter[str] = Counter()
    page = 1
    while page:
        listed = json.loads(chat.turn([("list_invoices", {"status": "overdue", "page": page})])[0])
        for invoice in listed["invoices"]:
            owed[invoice["customer_id"]] += invoice["amount"]
        page = listed["next_page"]
    customers = map(json.loads, chat.turn([("get_customer", {"id": id}) for id, _ in owed.most_common(3)]))
    tickets = ({"assignee": one["owner"], "title": f"{one['name']} owes {owed[one['id']]}"} for one in customers)
    chat.turn([("open_ticket", ticket) for ticket in tickets])


def write_a_script(chat: Conversation) -> None:
    names = [f"up_{one['name']}" for one in TASK_TOOLS]
    found = "\n".join(chat.turn([("search", {"query": query}) for query in QUERIES]))
    assert all(f"{name}(" in found for name in names), found
    chat.turn([("get_schema", {"tools": names})])
    chat.turn([("execute", {"script": SCRIPT})])


def main(folder: Path) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    padding = json.loads((folder / "tools.json").read_text())[: CATALOG_SIZE - len(TASK_TOOLS)]
    with Billing(TASK_TOOLS + padding) as billing, server() as platform:
        tenant: Tenant = platform.tenant("tokens", [billing.source(unannotated="read")])
        runs = {
            f"Direct, all {len(billing.tools)} tools": (Conversation(billing.rpc, tokenizer), call_directly),
            "Direct, only the 3 needed": (Conversation(billing.rpc, tokenizer, len(TASK_TOOLS)), call_directly),
            "Code mode": (Conversation(tenant.rpc, tokenizer), write_a_script),
        }
        print("| | Turns | Definitions | Written | Results | Final context | Read over all turns |")
        print("|---|" + "--:|" * 6)
        outcomes = set()
        for name, (chat, perform) in runs.items():
            perform(chat)
            chat.turn([])  # in which the model answers the user
            outcomes.add(frozenset(map(compact, billing.tickets)))
            billing.tickets.clear()
            figures = (chat.turns, chat.definitions, chat.written, chat.results, chat.context, chat.read)
            print(f"| {name} | {' | '.join(f'{figure:,}' for figure in figures)} |")
        assert len(outcomes) == 1, "the runs opened different tickets"


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
