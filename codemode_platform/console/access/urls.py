from django.urls import path

from codemode_platform.console.access import changes, keys, members

urlpatterns = [
    path("keys/", keys.Keys.as_view(), name="keys"),
    path("keys/add/", keys.AddKey.as_view(), name="key-add"),
    path("keys/<int:id>/", keys.ChangeKey.as_view(), name="key"),
    path("keys/<int:id>/rotate/", keys.RotateKey.as_view(), name="key-rotate"),
    path("keys/<int:id>/revoke/", keys.RevokeKey.as_view(), name="key-revoke"),
    path("members/", members.Members.as_view(), name="members"),
    path("members/invite/", members.Invite.as_view(), name="invite"),
    path("members/invitations/<int:id>/withdraw/", members.Withdraw.as_view(), name="invitation-withdraw"),
    path("members/add/", members.AddMember.as_view(), name="member-add"),
    path("members/<int:id>/", members.ChangeMember.as_view(), name="member"),
    path("members/<int:id>/remove/", members.RemoveMember.as_view(), name="member-remove"),
    path("changes/", changes.Changes.as_view(), name="changes"),
]
