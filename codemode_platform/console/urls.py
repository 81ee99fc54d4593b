from django.urls import include, path

urlpatterns = [
    path("", include("codemode_platform.console.accounts.urls")),
    path("", include("codemode_platform.console.operator.urls")),
    path("t/<slug:tenant>/", include("codemode_platform.console.activity.urls")),
    path("t/<slug:tenant>/", include("codemode_platform.console.approvals.urls")),
    path("t/<slug:tenant>/", include("codemode_platform.console.catalog.urls")),
    path("t/<slug:tenant>/", include("codemode_platform.console.policies.urls")),
    path("t/<slug:tenant>/", include("codemode_platform.console.access.urls")),
]
