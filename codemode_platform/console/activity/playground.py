"""Write a script, run it, and watch it."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec
from asgiref.sync import async_to_sync
from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from codemode_platform.console.pages import Page
from sandbox.history import readable
from sandbox.models import Execution
from tenants.callers import Caller, Power
from tenants.catalog.signatures import search_line
from tenants.models import Policy
from tenants.tasks import spawn

MAX_COMPLETIONS = 30
FIRST_SCRIPT = """\
// A script is the body of an async function. Its only way out is callTool.
const sources = await callTool("search", {});
console.log(sources);

return await callTool("search", { query: sources.split(":")[0] });
"""


class PlaygroundPage(Page):
    power = Power.USE

    def caller_under(self, policy: str | None) -> Caller:
        if not policy or policy == self.caller.policy:
            return self.caller
        self.caller.require(Power.ADMINISTER, "run scripts under another policy")
        if policy not in Policy.objects.values_list("name", flat=True):
            raise ValidationError(f"There is no policy named {policy[:50]!r}.")
        return replace(self.caller, policy=policy, has_chosen_policy=True)

    def respond(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return super().respond(request, *args, **kwargs)
        except ValidationError as error:
            return JsonResponse({"problem": " ".join(error.messages)}, status=400)


class Playground(PlaygroundPage, TemplateView):
    title = "Playground"
    template_name = "console/activity/playground.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        script, policy = FIRST_SCRIPT, self.request.GET.get("policy")
        if copied := self.request.GET.get("execution"):
            execution = get_object_or_404(readable(self.caller, Execution), pk=copied)
            script, policy = execution.script, execution.policy
        policies = list(Policy.objects.values_list("name", flat=True)) if self.caller.can(Power.ADMINISTER) else []
        return super().get_context_data(
            space=self.tenant,
            script=script,
            is_copy=bool(copied),
            policies=policies,
            policy=policy if policy in policies else self.caller.policy,
            **kwargs,
        )

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        """Answers in JSON Lines: the execution's address once it starts, then the reply that a model would get."""
        field = forms.CharField(strip=False, error_messages={"required": "Write a script first."})
        lines = self._run(self.caller_under(request.POST.get("policy")), field.clean(request.POST.get("script")))
        return StreamingHttpResponse(lines, content_type="application/jsonl", headers={"X-Accel-Buffering": "no"})

    async def _run(self, caller: Caller, script: str) -> AsyncIterator[bytes]:
        started: asyncio.Queue[str | None] = asyncio.Queue()
        running = spawn(self.executor.run_script(caller, script, on_start=started.put_nowait))
        running.add_done_callback(lambda _: started.put_nowait(None))  # it may be turned away before it starts
        try:
            if execution := await started.get():
                yield _line(page=self.url("execution", execution))
            yield _line(reply=(await running).texts())
        finally:
            running.cancel()  # leaving the page stops the script


class Completions(PlaygroundPage):
    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        access = async_to_sync(self.executor.registry.access)(self.caller_under(request.GET.get("policy")))
        typed = request.GET.get("typed", "").lower()
        tools = (tool for name, tool in (access[1].tools if access else {}).items() if typed in name.lower())
        found = [{"name": tool.name, "line": search_line(tool)} for tool in islice(tools, MAX_COMPLETIONS)]
        return JsonResponse({"tools": found})


def _line(**fields: Any) -> bytes:
    return msgspec.json.encode(fields) + b"\n"
