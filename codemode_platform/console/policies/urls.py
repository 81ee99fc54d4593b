from django.urls import path, re_path

from codemode_platform.console.policies import views

urlpatterns = [
    path("policies/", views.PolicyList.as_view(), name="policies"),
    path("policies/add/", views.PolicyEdit.as_view(), name="policy-add"),
    path("policies/preview/", views.PolicyPreview.as_view(), name="policy-preview"),
    path("policies/rehearse/", views.PolicyRehearsal.as_view(), name="policy-rehearse"),
    path("policies/suggestions/", views.ToolSuggestions.as_view(), name="policy-suggestions"),
    # A word follows the name, since a policy can be named "add".
    re_path(r"^policies/(?P<name>[\w.-]+)/edit/$", views.PolicyEdit.as_view(), name="policy"),
    re_path(r"^policies/(?P<name>[\w.-]+)/delete/$", views.PolicyDelete.as_view(), name="policy-delete"),
]
