from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from rest_framework.routers import SimpleRouter

from sandbox.api import CallViewSet, ExecutionCallViewSet, ExecutionViewSet
from tenants.api.errors import not_found
from tenants.api.tools import ToolViewSet

admin.autodiscover()

api = SimpleRouter(use_regex_path=False)
api.register("executions", ExecutionViewSet, "execution")
api.register("executions/<uuid:execution>/calls", ExecutionCallViewSet, "execution-call")
api.register("calls", CallViewSet, "call")
api.register("tools", ToolViewSet, "tool")

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("console/", admin.site.urls),
    path("api/v1/tenants/<slug:tenant>/", include(api.urls)),
    re_path(r"^api/", not_found),
]
