"""The operator's pages for tenants and policies."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from tenants.models import Member, Policy, Tenant


class OperatorAdmin(ModelAdmin):
    """Django's model permissions span all tenants, so none of them opens these pages."""

    fixed_once_saved: tuple[str, ...] = ()

    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(request.user.is_superuser)

    has_view_permission = has_add_permission = has_change_permission = has_delete_permission = has_module_permission

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return self.fixed_once_saved if obj else ()


@admin.register(Tenant)
class TenantAdmin(OperatorAdmin):
    list_display = ["slug", "endpoint", "worker_pool_size", "max_concurrent_executions", "created_at"]
    search_fields = ["slug"]
    fields = ["slug", *Tenant.LIMITS]
    fixed_once_saved = ("slug",)

    def save_model(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if not change:
            Policy.objects.create(tenant=obj, name=Policy.DEFAULT_NAME)


@admin.register(Policy)
class PolicyAdmin(OperatorAdmin):
    list_display = ["name", "tenant", "timeout_ms", "memory_limit_mb", "max_tool_calls", "allow_destructive"]
    list_filter = ["tenant"]
    fields = ["tenant", "name", *Policy.SETTINGS]
    fixed_once_saved = ("tenant", "name")


@admin.register(Member)
class MemberAdmin(OperatorAdmin):
    list_display = ["user", "tenant", "role", "policy"]
    list_filter = ["tenant"]
    fields = ["tenant", "user", "role", "policy"]
    fixed_once_saved = ("tenant", "user")


admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(OperatorAdmin, DjangoUserAdmin[User]):
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
