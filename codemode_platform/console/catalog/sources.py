from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import pluralize
from django.views.generic import TemplateView

from codemode_platform.console.catalog.connections import oauth_details
from codemode_platform.console.catalog.forms import FORMS, SourceForm, stored_credentials
from codemode_platform.console.catalog.streaming import Report, streamed
from codemode_platform.console.catalog.tool_changes import claims
from codemode_platform.console.forms import Action
from codemode_platform.console.pages import Page
from tenants.callers import Caller, Power
from tenants.effects import Effect
from tenants.models import Source, Tool
from tenants.services.fields import by_field
from tenants.services.sources import (
    delete_source,
    enable_source,
    is_open_to,
    problem_for,
    save_source,
    sync_now,
    try_source,
)
from tenants.sources.config import KINDS
from tenants.sync import ToolChanges
from tenants.tenantfile.advice import advise_on_effects
from tenants.validation import some_of

SYNC_FAILED = "The sync failed. The source keeps the tools that it had."


class Shown(NamedTuple):
    """A source, as far as a caller may see it."""

    source: Source
    form: type[SourceForm]
    is_open: bool
    problem: str

    @classmethod
    def to(cls, caller: Caller, source: Source) -> "Shown":
        return cls(source, FORMS[source.kind], is_open_to(caller, source), problem_for(caller, source, source.problem))

    @property
    def settings(self) -> list[tuple[str, str]]:
        form = self.form(self.source)
        fields = [form[name] for name in form.fields if self.is_open and self.source.config.get(name)]
        return [(str(field.label), _as_text(field.value())) for field in fields]


def _as_text(value: Any) -> str:
    return ", ".join(f"{name} = {item}" for name, item in value.items()) if isinstance(value, dict) else str(value)


class SourceList(Page, TemplateView):
    title = "Sources"
    power = Power.ADMINISTER
    template_name = "console/catalog/sources.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        counts = dict(Tool.objects.order_by().values_list("source").annotate(Count("pk")))
        rows = [(Shown.to(self.caller, source), counts.get(source.pk, 0)) for source in Source.objects.all()]
        return super().get_context_data(rows=rows)


class SourcePage(Page):
    power = Power.ADMINISTER

    @cached_property
    def source(self) -> Source:
        return get_object_or_404(Source, name=self.kwargs["name"])

    @property
    def shown(self) -> Shown:
        return Shown.to(self.caller, self.source)


class SourceStatus(SourcePage, TemplateView):
    template_name = "console/catalog/source.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        tools = self.source.tools.values_list("own_name", "declared_effect", "effect_override")
        effects = [self.source.effect_of(*tool) for tool in tools]
        counts = Counter(effect for effect, _ in effects)
        credentials = stored_credentials(self.source) if self.shown.is_open else {}
        return super().get_context_data(
            title=f"Source {self.source.name}",
            source=self.source,
            shown=self.shown,
            effects=[(effect, counts[effect]) for effect in Effect],
            tool_count=len(effects),
            assumed=effects.count((Effect.DESTRUCTIVE, True)),
            credentials=[name for names in credentials.values() for name in names],
            oauth=oauth_details(self, self.source),
            claim_count=claims().filter(source=self.source).count(),
            advice=list(advise_on_effects(self.source)),
        )


class SourceFormPage(Page, TemplateView):
    """The browser keeps the form while it is sent, so a refusal loses neither a secret nor an upload."""

    power = Power.ADMINISTER
    template_name = "console/catalog/source_form.html"

    def answer(self, source: Source | None, form: SourceForm, fixed: dict[str, str]) -> HttpResponseBase:
        def test() -> Report:
            listing = try_source(self.caller, source, form.values() | fixed, form.upload())
            names = [tool.own_name for tool in listing.tools]
            found = "" if listing.is_partial and not names else f", with {_tools(names)}"
            return Report(f"It answers{found}. Nothing is saved yet.", [some_of(names)], listing.warnings)

        def save() -> Report:
            saved, tools = save_source(self.caller, source, form.values() | fixed, form.upload())
            return _report(f"{'Saved' if source else 'Added'} {saved.name}.", tools, self.url("source", saved.name))

        if "test" in self.request.POST:
            return streamed(self.caller.tenant_id, test, "The test failed.")
        return streamed(self.caller.tenant_id, save, "Nothing was saved.")


class SourceAdd(SourceFormPage):
    title = "Add a source"

    @cached_property
    def kind(self) -> str:
        kind = self.request.GET.get("kind", "mcp")
        if kind not in FORMS:
            raise Http404
        if KINDS[kind].touches_host:
            self.caller.require(Power.OPERATE, "add a source that runs on the host")
        return kind

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        is_operator = self.caller.can(Power.OPERATE)
        kinds = [(kind, form) for kind, form in FORMS.items() if is_operator or not KINDS[kind].touches_host]
        return super().get_context_data(form=FORMS[self.kind](None), kinds=kinds)

    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        return self.answer(None, FORMS[self.kind](None, request.POST, request.FILES), {"kind": self.kind})


class SourceEdit(SourcePage, SourceFormPage):
    def form(self, *data: Any) -> SourceForm:
        return (self.shown.form if self.shown.is_open else SourceForm)(self.source, *data)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        title = f"Edit {self.source.name}"
        return super().get_context_data(
            title=title, form=self.form(), source=self.source, is_closed=not self.shown.is_open
        )

    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        return self.answer(self.source, self.form(request.POST, request.FILES), {})


class SourceSync(SourcePage):
    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        page = self.url("source", self.source.name)

        def sync() -> Report:
            try:
                return _report(f"Synced {self.source.name}.", sync_now(self.caller, self.source), page)
            except ValidationError as error:  # the page is loaded again, since the source's health has changed
                return Report(SYNC_FAILED, problems=by_field(error), next=page)

        return streamed(self.caller.tenant_id, sync, SYNC_FAILED)


class SourceSwitch(SourcePage, Action):
    enabled = False

    def act(self) -> str:
        enable_source(self.caller, self.source, self.enabled)
        return f"{self.source.name} is {'enabled' if self.enabled else 'disabled: new calls to it are refused'}."

    def next_url(self) -> str:
        return self.url("sources") if "list" in self.request.POST else self.url("source", self.source.name)


class SourceDelete(SourcePage, Action):
    def act(self) -> str:
        delete_source(self.caller, self.source)
        return f"Deleted {self.source.name} and its tools."

    def next_url(self) -> str:
        return self.url("sources")


def _tools(names: list[str]) -> str:
    return f"{len(names):,} tool{pluralize(names)}"


def _report(title: str, tools: ToolChanges | None, next_url: str) -> Report:
    if tools is None:
        return Report(title, next=next_url)
    groups = {"added": tools.added, "changed": tools.changed, "removed": tools.removed}
    lines = [f"{_tools(names)} {verb}: {some_of(names)}" for verb, names in groups.items() if names]
    return Report(title, lines or ["Its tools are unchanged."], tools.warnings, next=next_url)
