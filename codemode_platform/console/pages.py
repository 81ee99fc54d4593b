"""What every page shares: who may open it, and the tenant's scope."""

from functools import cached_property, reduce
from operator import or_
from typing import Any, cast

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase, QueryDict
from django.template.response import SimpleTemplateResponse
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.views.generic.base import ContextMixin, TemplateView, View

from codemode_platform.console.site import site
from sandbox.executor import EXECUTOR, Executor
from tenants.callers import Caller, Power
from tenants.identity import caller_for_user
from tenants.models import Tenant
from tenants.scoping import tenant_scope


def query_text(sent: QueryDict, name: str) -> str:
    """Without NUL, which PostgreSQL refuses even to compare."""
    return sent.get(name, "").replace("\0", "")


class SignedInPage(ContextMixin, View):
    """Mix it in ahead of one of Django's generic views."""

    title = ""
    user: User

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not site.has_permission(request):
            return redirect_to_login(request.get_full_path())
        self.user = cast(User, request.user)
        response = self.respond(request, *args, **kwargs)
        add_never_cache_headers(response)
        return response

    def respond(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        response = super().dispatch(request, *args, **kwargs)
        # A template's queries must run while the scope lasts.
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**site.each_context(self.request), "title": self.get_title(), **super().get_context_data(**kwargs)}

    def get_title(self) -> str:
        return self.title


class Page(SignedInPage):
    """A page of the tenant that its address names. One whose address names none is the operator's."""

    power = Power.OPERATE
    caller: Caller

    def respond(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        caller = caller_for_user(self.user, kwargs.get("tenant"))
        if caller is None:
            raise Http404  # an outsider cannot tell which tenants exist
        self.caller = request.caller = caller  # type: ignore[attr-defined]
        caller.require(self.power, "open this page")
        with tenant_scope(caller.tenant_id):
            return super().respond(request, *args, **kwargs)

    @cached_property
    def tenant(self) -> Tenant:
        return Tenant.objects.get(pk=self.caller.tenant_id)

    @property
    def executor(self) -> Executor:
        executor: Executor = self.request.scope[EXECUTOR]  # type: ignore[attr-defined]
        return executor

    def url(self, route: str, *args: Any) -> str:
        """The address of another page of this tenant."""
        return reverse(route, args=[self.caller.tenant, *args])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        can = {power.name.lower(): self.caller.can(power) for power in Power}
        return super().get_context_data(caller=self.caller, can=can, **kwargs)


class Listing(TemplateView):
    """Searched and numbered pages, for tables that stay small enough to count."""

    searched: tuple[str, ...]

    def rows(self) -> QuerySet[Any]:
        raise NotImplementedError

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        rows, query = self.rows(), query_text(self.request.GET, "q").strip()[:200]
        if query:
            rows = rows.filter(reduce(or_, (Q(**{f"{field}__icontains": query}) for field in self.searched)))
        page = Paginator(rows, 50).get_page(self.request.GET.get("page"))
        return super().get_context_data(rows=page, query=query, **kwargs)


class ListPage(Page, Listing):
    pass
