from django.urls import path

from codemode_platform.console.catalog import connections, sources, tool_changes, tools

urlpatterns = [
    path("sources/", sources.SourceList.as_view(), name="sources"),
    path("sources/add/", sources.SourceAdd.as_view(), name="source-add"),
    # A word follows the name, since a source can be named "add".
    path("sources/<slug:name>/status/", sources.SourceStatus.as_view(), name="source"),
    path("sources/<slug:name>/edit/", sources.SourceEdit.as_view(), name="source-edit"),
    path("sources/<slug:name>/sync/", sources.SourceSync.as_view(), name="source-sync"),
    path("sources/<slug:name>/enable/", sources.SourceSwitch.as_view(enabled=True), name="source-enable"),
    path("sources/<slug:name>/disable/", sources.SourceSwitch.as_view(enabled=False), name="source-disable"),
    path("sources/<slug:name>/delete/", sources.SourceDelete.as_view(), name="source-delete"),
    path("connections/", connections.Connections.as_view(), name="connections"),
    path("connections/<slug:name>/", connections.Connect.as_view(), name="connection"),
    path("connections/<slug:name>/end/", connections.Disconnect.as_view(), name="connection-end"),
    path("connections/<slug:name>/callback/<slug:provider>/", connections.Callback.as_view(), name="connection-return"),
    path("tool-changes/", tool_changes.ToolChanges.as_view(), name="tool-changes"),
    path("tool-changes/accept/", tool_changes.AcceptEffect.as_view(), name="tool-changes-accept"),
    path("tools/", tools.ToolList.as_view(), name="tools"),
    path("tools/<path:name>/", tools.ToolDetail.as_view(), name="tool"),
]
