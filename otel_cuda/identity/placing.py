"""Ties a workload to its pod, and decides from that whether it is exported."""

import time

from otel_cuda.identity.pods.index import Placement, PodIndex
from otel_cuda.identity.pods.selection import Selection
from otel_cuda.identity.workload import Workload
from otel_cuda.probes.readings import Readings

# A kubelet reports a new container within a second or two.
_POD_WAIT_SECONDS = 10.0


class Placing:
    def __init__(self, readings: Readings, pods: PodIndex | None, selection: Selection) -> None:
        self._readings = readings
        self._pods = pods
        self._selection = selection

    def hold(self, workload: Workload) -> None:
        """Have a new workload wait for its pod, if it is in one."""
        if self._pods and workload.first.pod_cgroups:
            workload.held_until = time.monotonic() + _POD_WAIT_SECONDS

    def update(self, workload: Workload) -> None:
        before = workload.placement
        found = self._pods.find(workload.first.pod_cgroups) if self._pods else None
        if found:
            # A new ephemeral container takes nothing from what was known of the only other one.
            container = found.container or (before.container if before else None)
            workload.placement = found = Placement(found.pod, container)
            if workload.resource and (not before or container != before.container):
                workload.outdated = True
        pod = workload.placement.pod if workload.placement else None
        admitted = self._selection.admits(pod)
        if workload.held_until is not None:
            is_known = found is not None and (found.container is not None or not admitted)
            if not is_known and time.monotonic() < workload.held_until:
                return
            workload.held_until = None
        standing = not admitted, bool(admitted and pod and pod.opted_out)
        if standing != (workload.excluded, workload.opted_out):
            workload.excluded, workload.opted_out = standing
            self._readings.mute(workload.processes, workload.excluded, spanless=workload.opted_out)
