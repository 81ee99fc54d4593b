from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone

from codemode_platform.console.access.fields import GrantForm
from codemode_platform.console.forms import Action, FormPage
from codemode_platform.console.pages import ListPage, Page
from tenants.callers import Power
from tenants.identity import caller_for_user
from tenants.models import Invitation, Member
from tenants.services import members
from tenants.services.keys import revoke


class InvitationForm(GrantForm):
    name = forms.CharField(label="For", required=False, help_text="A note of whom you will send the link to.")

    field_order = ["name"]


class AddMemberForm(GrantForm):
    user = forms.CharField(label="Username")

    field_order = ["user"]


class MemberPage(Page):
    power = Power.ADMINISTER

    @cached_property
    def member(self) -> Member:
        return get_object_or_404(Member, pk=self.kwargs["id"])

    def next_url(self) -> str:
        caller = caller_for_user(self.user, self.caller.tenant)  # an admin may have just given up their own place
        return self.url("members") if caller and caller.can(Power.ADMINISTER) else reverse("admin:index")


class Members(MemberPage, ListPage):
    title = "Members"
    template_name = "console/access/members.html"
    searched = ("user__username",)

    def rows(self) -> QuerySet[Member]:
        return Member.objects.select_related("user", "policy").order_by("user__username")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        open_invitations = Invitation.objects.filter(revoked_at=None, expires_at__gt=timezone.now())
        return super().get_context_data(invitations=open_invitations.select_related("policy"), **kwargs)


class Invite(MemberPage, FormPage):
    title = "Invite a member"
    form_class = InvitationForm
    button = "Create link"

    def save(self, form: InvitationForm) -> HttpResponse:
        invitation, link = members.invite(self.caller, **form.cleaned_data)
        context = self.get_context_data(title="Invitation", secret=link, invitation=invitation, back=self.next_url())
        return TemplateResponse(self.request, "console/access/secret.html", context)


class Withdraw(MemberPage, Action):
    def act(self) -> str:
        revoke(self.caller, get_object_or_404(Invitation, pk=self.kwargs["id"]))
        return "The invitation is withdrawn."


class AddMember(MemberPage, FormPage):
    power = Power.OPERATE
    title = "Add an existing user"
    form_class = AddMemberForm
    button = "Add member"

    def save(self, form: AddMemberForm) -> HttpResponse:
        member = members.add_member(self.caller, form.cleaned_data.pop("user"), form.cleaned_data)
        messages.success(self.request, f"Added {member}.")
        return redirect(self.next_url())


class ChangeMember(MemberPage, FormPage):
    form_class = GrantForm

    def get_title(self) -> str:
        return f"Member {self.member}"

    def get_initial(self) -> dict[str, Any]:
        return {"role": self.member.role, "policy": str(self.member.policy)}

    def save(self, form: GrantForm) -> HttpResponse:
        members.change_member(self.caller, self.member, form.cleaned_data)
        messages.success(self.request, f"Saved {self.member}.")
        return redirect(self.next_url())


class RemoveMember(MemberPage, Action):
    def act(self) -> str:
        members.remove_member(self.caller, self.member)
        return f"Removed {self.member}."
