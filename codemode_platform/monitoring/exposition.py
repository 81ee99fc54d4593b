"""The metrics' names and meanings. No label holds a tenant, a tool or anything else that a user can add to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, SummaryMetricFamily

from codemode_platform.monitoring.ledger import Counts

DOUBLINGS = range(17)  # the histogram's bounds, from 1 ms to 65 s

COUNTERS = {
    "executions": ("outcome", "Finished executions: succeeded, or the error's code"),
    "calls": ("status", "Finished tool calls, by their status in the audit log"),
    "refused_requests": ("status", "MCP requests that were turned away, by HTTP status"),
}
SECONDS = {
    "server_cpu_seconds": "CPU time of the server processes, without their workers",
    "loop_delay_seconds": "How late the event loops were for a timer that each sets once a second",
}
GAUGES = {
    "processes": "Server processes",
    "executions_running": "Executions under way, queued ones included",
    "workers": "Worker processes",
    "workers_busy": "Workers that are running a script",
    "workers_limit": "The most workers that there may be",
    "tenants_loaded": "Tenants in memory, counted once in each process",
    "audit_failing": "Processes that cannot write the audit log",
    "server_private_memory_bytes": "Resident memory of the server processes, without mapped files and workers",
}


@dataclass
class Figures:
    counts: Counts
    gauges: Mapping[str, float]

    def collect(self) -> Iterator[Metric]:
        for name, (label, meaning) in COUNTERS.items():
            family = CounterMetricFamily(f"codemode_{name}", meaning, labels=[label])
            for value, count in sorted(self._by_label(name).items()):
                family.add_metric([value], count)
            yield family
        for name, meaning in SECONDS.items():
            yield CounterMetricFamily(f"codemode_{name}", meaning, self._total(name))
        for name, meaning in GAUGES.items():
            yield GaugeMetricFamily(f"codemode_{name}", meaning, self.gauges.get(name, 0))
        yield SummaryMetricFamily(
            "codemode_call_duration_seconds", "Of tool calls", int(self._total("calls")), self._total("call_seconds")
        )
        yield self._durations()

    def _durations(self) -> Metric:
        counts = self._by_label("execution_doublings").items()
        buckets = [
            (str(2**bound / 1000), sum(count for doublings, count in counts if int(doublings) <= bound))
            for bound in DOUBLINGS
        ]
        return HistogramMetricFamily(
            "codemode_execution_duration_seconds",
            "Of executions, without waits for approval",
            [*buckets, ("+Inf", self._total("executions"))],
            self._total("execution_seconds"),
        )

    def _by_label(self, wanted: str) -> dict[str, float]:
        return {label: value for (name, label), value in self.counts.items() if name == wanted}

    def _total(self, name: str) -> float:
        return sum(self._by_label(name).values())
