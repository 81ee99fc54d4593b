from django.urls import path

from codemode_platform.console.activity import execution, history, overview, playground

urlpatterns = [
    path("", overview.Overview.as_view(), name="overview"),
    path("executions/", history.Executions.as_view(), name="executions"),
    path("executions/<uuid:pk>/", execution.ExecutionPage.as_view(), name="execution"),
    path("executions/<uuid:pk>/cancel/", execution.Cancel.as_view(), name="execution-cancel"),
    path("executions/<uuid:pk>/resume/", execution.Resume.as_view(), name="execution-resume"),
    path("executions/calls/", history.Calls.as_view(), name="calls"),
    path("executions/calls/<uuid:pk>/", execution.CallDetails.as_view(), name="call"),
    path("playground/", playground.Playground.as_view(), name="playground"),
    path("playground/tools/", playground.Completions.as_view(), name="playground-tools"),
]
