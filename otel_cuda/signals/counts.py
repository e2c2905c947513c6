"""What each of the kernel's counters means in an interval."""

from dataclasses import dataclass

from otel_cuda.cuda.functions import FUNCTIONS, Direction, SyncKind
from otel_cuda.identity.directory import UNKNOWN_KERNEL
from otel_cuda.probes import abi
from otel_cuda.probes.counters import SUM_WRAP
from otel_cuda.signals.interval import Activity, WorkloadInterval

NOT_OF_A_DEVICE = (abi.Metric.DROPPED_SPANS, abi.Metric.PARENT_LOOKUPS)


@dataclass
class DeviceTotals:
    """Levels of one process on one device, which cannot be had from increases alone."""

    held_bytes: int | None = None
    finished_ns: int = 0
    ongoing_ns: int = 0
    reported_ns: int = 0


def add_workload_count(interval: WorkloadInterval, key: abi.CountKey, events: int) -> None:
    """For the metrics in NOT_OF_A_DEVICE."""
    if key.metric == abi.Metric.DROPPED_SPANS:
        interval.dropped_spans[abi.DropReason(key.variant).name.lower()] += events
    else:
        outcome, source = abi.LookupOutcome(key.variant), abi.ParentSource(key.item)
        interval.parent_lookups[outcome.name.lower(), source.name.lower()] += events


def add_device_count(
    activity: Activity, totals: DeviceTotals, key: abi.CountKey, increase: abi.Count
) -> None:
    match key.metric:
        case abi.Metric.GRID_SIZE:
            activity.grid_sizes.add(key.item, *increase)
        case abi.Metric.BLOCK_SIZE:
            activity.block_sizes.add(key.item, *increase)
        case abi.Metric.LAUNCH_DURATION:
            activity.launch_durations.add(key.item, *increase)
        case abi.Metric.GRAPH_LAUNCHES:
            activity.graph_launches += increase.events
        case abi.Metric.SHAPELESS_LAUNCHES:
            activity.shapeless_launches += increase.events
        case abi.Metric.UNLISTED_LAUNCHES:
            activity.kernels[UNKNOWN_KERNEL] += increase.events
        case abi.Metric.SYNC_DURATION:
            activity.waits[SyncKind[abi.SyncKind(key.variant).name]].add(key.item, *increase)
            totals.finished_ns += increase.sum
        case abi.Metric.UNFINISHED_WAITS:
            totals.finished_ns += increase.sum
        case abi.Metric.COPY_SIZE:
            activity.copies[Direction[abi.Direction(key.variant).name]].add(key.item, *increase)
        case abi.Metric.ALLOCATED:
            activity.allocated_bytes += increase.sum
        case abi.Metric.HELD:
            totals.held_bytes = ((totals.held_bytes or 0) + increase.sum) % SUM_WRAP
        case abi.Metric.ERRORS:
            function = FUNCTIONS[key.variant]
            activity.errors[function.error_name(key.item), function.name] += increase.events
