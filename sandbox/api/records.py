"""Executions and calls as the API shows them. They are read as dicts: a model instance costs more than its query."""

from typing import Any

import msgspec
from django.db.models import QuerySet
from rest_framework import serializers

from sandbox.history import Audited
from sandbox.models import Call, Execution

_SHARED_FIELDS = ["id", "status", "caller", "caller_name", "started_at", "duration_ms", "error"]
_RESULT_FIELDS = ["result", "result_size", "result_sha256"]


class FailureSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    line = serializers.IntegerField(required=False, help_text="Of the script.")


class RecordSerializer(serializers.ModelSerializer[Audited]):
    error = FailureSerializer(allow_null=True)
    result = serializers.JSONField(allow_null=True)

    payloads: tuple[str, ...] = ("result",)
    error_columns: tuple[str, ...] = ("error_code", "error_message")

    @classmethod
    def columns_of(cls, rows: QuerySet[Audited]) -> QuerySet[Audited, dict[str, Any]]:
        return rows.values(*(name for name in cls.Meta.fields if name != "error"), *cls.error_columns)

    def to_representation(self, row: Any) -> dict[str, Any]:
        record = {name: row.get(name) for name in self.Meta.fields}
        for name in self.payloads:  # passed on unparsed: Python would choke on, or change, some valid numbers
            record[name] = msgspec.Raw(row[name]) if row[name] else None
        if row["error_code"]:
            line = {"line": row["error_line"]} if row.get("error_line") else {}
            record["error"] = {"code": row["error_code"], "message": row["error_message"], **line}
        return record


class ExecutionSerializer(RecordSerializer[Execution]):
    error_columns = (*RecordSerializer.error_columns, "error_line")

    class Meta:
        model = Execution
        fields = [*_SHARED_FIELDS, "kind", "client", "policy", "call_count", "script", "console", *_RESULT_FIELDS]


class CallSerializer(RecordSerializer[Call]):
    execution = serializers.UUIDField()
    arguments = serializers.JSONField(allow_null=True)

    payloads = ("arguments", "result")

    class Meta:
        model = Call
        fields = [
            *_SHARED_FIELDS,
            *["execution", "seq", "tool", "effect", "verdict", "rule"],
            *["arguments", "arguments_size", "arguments_sha256"],
            *_RESULT_FIELDS,
        ]
