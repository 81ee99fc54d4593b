from collections import Counter
from fnmatch import filter as matching
from functools import cached_property
from itertools import islice
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.views.generic import TemplateView

from codemode_platform.console.catalog.live import snapshot_of
from codemode_platform.console.forms import Action, FormPage
from codemode_platform.console.pages import Page
from codemode_platform.console.policies.forms import PolicyForm
from codemode_platform.console.policies.verdicts import runnable, survey
from sandbox.rehearsal import rehearse
from tenants.callers import Power
from tenants.catalog.catalog import Catalog
from tenants.models import Guardrails, Key, Member, Policy
from tenants.rules import Rule
from tenants.services.policies import delete_policy, draft_policy, save_policy
from tenants.tenantfile.advice import unknown_fields
from tenants.validation import some_of

MAX_SUGGESTIONS = 12
MAX_NAMES_IN_A_GROUP = 40


class PolicyList(Page, TemplateView):
    title = "Policies"
    power = Power.ADMINISTER
    template_name = "console/policies/list.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        snapshot, guardrails = snapshot_of(self), Guardrails.current()
        keys, members = (Counter(model.objects.values_list("policy", flat=True)) for model in (Key, Member))
        rows = [
            (spec := policy.spec(guardrails), len(runnable(spec, snapshot)), keys[policy.pk], members[policy.pk])
            for policy in Policy.objects.order_by("name")
        ]
        return super().get_context_data(rows=rows, total=len(snapshot.catalog.tools))


class PolicyPage(Page):
    power = Power.ADMINISTER

    @cached_property
    def policy(self) -> Policy | None:
        return get_object_or_404(Policy, name=self.kwargs["name"]) if "name" in self.kwargs else None


class PolicyEdit(PolicyPage, FormPage):
    template_name = "console/policies/form.html"

    def get_form(self, form_class: Any = None) -> PolicyForm:
        return PolicyForm(self.policy or Policy(), self.request.POST if self.request.method == "POST" else None)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        title = f"Policy {self.policy.name}" if self.policy else "Add a policy"
        return super().get_context_data(title=title, policy=self.policy, **kwargs)

    def save(self, form: PolicyForm) -> HttpResponse:
        try:
            policy = save_policy(self.caller, self.policy, form.values())
        except ValidationError as error:
            raise form.refusal(error) from None
        messages.success(self.request, f"Saved {policy.name}. It applies within a second.")
        return redirect(self.url("policy", policy.name))


class PolicyDelete(PolicyPage, Action):
    def act(self) -> str:
        assert self.policy
        delete_policy(self.caller, self.policy)
        return f"Deleted {self.policy.name}."

    def next_url(self) -> str:
        return self.url("policies")


class PolicyPreview(Page):
    """What the form, as it stands, would let through. It saves nothing."""

    power = Power.ADMINISTER

    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        form, context = PolicyForm(Policy(), request.POST), dict[str, Any](most=MAX_NAMES_IN_A_GROUP)
        try:
            policy = draft_policy(Policy(), {"name": "draft", **form.access()}).spec()
        except ValidationError as error:
            context["problems"] = form.place_on_rules(error)
        else:
            catalog = snapshot_of(self).catalog
            found = context["survey"] = survey(policy, catalog)
            for index, row in enumerate(form.filled_rules()):
                row.note = _note(policy.rules[index], found.decided_by_rule[index], catalog)
        rules = [{"problem": row.problem, "note": row.note} for row in form.rules]
        return JsonResponse({"html": render_to_string("console/policies/preview.html", context), "rules": rules})


def _note(rule: Rule, decided: int, catalog: Catalog) -> str:
    if idle := [pattern for pattern in rule.patterns if not matching(catalog.tools, pattern)]:
        return f"No tool matches {some_of(idle)}."
    if not decided:
        return "Decides nothing: an earlier rule or the operator's comes first, or its tools are destructive."
    if unknown := [f"args.{field}" for field in unknown_fields(catalog, rule)]:
        return f"None of its tools declares {some_of(unknown)}. A call that lacks what a condition reads is denied."
    return f"Decides {'' if rule.by_effect else 'some calls of '}{decided:,} tool{pluralize(decided)}."


class PolicyRehearsal(Page):
    """What the form, as it stands, would have made of recent calls. It saves nothing."""

    power = Power.ADMINISTER

    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        form, name = PolicyForm(Policy(), request.POST), request.GET.get("policy")  # a new one has no name here
        context: dict[str, Any] = {"caller": self.caller, "name": name}
        try:
            policy = draft_policy(Policy(), {"name": name or "draft", **form.access()}).spec()
        except ValidationError as error:
            context["problems"] = form.place_on_rules(error) or ["Mend the marked rule first."]
        else:
            effects = {tool.name: tool.effect for tool in snapshot_of(self).catalog.tools.values()}
            context["rehearsal"] = rehearse(self.caller, policy, effects, is_new=not name)
        return JsonResponse({"html": render_to_string("console/policies/rehearsal.html", context)})


class ToolSuggestions(Page):
    """For the picker: the names that hold what was typed, after the patterns that it could start."""

    power = Power.ADMINISTER

    def get(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        typed, catalog = request.GET.get("q", "").lower().strip("*"), snapshot_of(self).catalog
        found = []
        if request.GET.get("for") == "patterns":
            counts = Counter(tool.source for tool in catalog.tools.values())
            found = [
                {"name": f"{source}_*", "about": f"{count:,} tool{pluralize(count)}"}
                for source, count in counts.items()
                if f"{source}_".lower().startswith(typed)
            ]
        tools = islice((tool for name, tool in catalog.tools.items() if typed in name.lower()), MAX_SUGGESTIONS)
        found += [{"name": tool.name, "about": tool.effect} for tool in tools]
        return JsonResponse({"results": found[:MAX_SUGGESTIONS]})
