from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from sandbox.api import CallViewSet, ExecutionCallViewSet, ExecutionViewSet
from tenants.api.errors import not_found
from tenants.api.tools import ToolViewSet

api = SimpleRouter(use_regex_path=False)
api.register("executions", ExecutionViewSet, "api-execution")
api.register("executions/<uuid:execution>/calls", ExecutionCallViewSet, "api-execution-call")
api.register("calls", CallViewSet, "api-call")
api.register("tools", ToolViewSet, "api-tool")

urlpatterns = [path("v1/tenants/<slug:tenant>/", include(api.urls)), re_path(r"", not_found)]
