"""At each reading, fills in the calls that went unseen and plans the next stretch."""

import dataclasses
import functools
import logging
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from otel_cuda.agent.ceiling.estimate import (
    CallEstimator,
    Calls,
    Counts,
    LaunchEstimator,
    launches_in,
    markers,
    total,
)
from otel_cuda.agent.ceiling.plan import Load, Plan, plan_for
from otel_cuda.agent.ceiling.prices import Prices
from otel_cuda.agent.ceiling.sampling import CallSampler, Controls, Exposure, LaunchSampler
from otel_cuda.bpf import abi
from otel_cuda.bpf.placement import LAUNCH_ENTRIES, probe_name
from otel_cuda.bpf.readings import OF_COST, Reading
from otel_cuda.host.clock import probe_clock_ns
from otel_cuda.identity.directory import Directory
from otel_cuda.identity.process import Process
from otel_cuda.libraries.function import FREQUENT
from otel_cuda.libraries.table import FUNCTIONS

log = logging.getLogger(__name__)

# Plans follow the highest rate of this many readings, so a pause does not bring the probes back.
_REMEMBERED_READINGS = 6
_GLANCE_NS = 200_000_000
# A process may spend its share of this long at once, before a reading is taken early.
_BURST_NS = 2_000_000_000
# What cannot be sampled may keep a process over its share for good.
_MOST_EARLY_READINGS = 3
# Long enough for a look at its stacks.
_UNSEEN_WAIT_NS = 90_000_000_000


@dataclass
class _Governed:
    process: Process
    launch_estimator: LaunchEstimator = field(default_factory=LaunchEstimator)
    call_estimator: CallEstimator = field(default_factory=CallEstimator)
    loads: deque[Counter[str]] = field(
        default_factory=lambda: deque([Counter()], _REMEMBERED_READINGS)
    )
    """Launches a second, and what the probes of each frequent function take in a second, in ns."""
    launches: LaunchSampler | None = None
    calls: CallSampler | None = None
    may_wait_unseen_until_ns: int = 0
    announced: set[bool] = field(default_factory=set)


class Governor:
    def __init__(
        self,
        percent: float,
        reading_seconds: float,
        prices: Prices,
        controls: Controls,
        directory: Directory,
        *,
        samples_waits: bool,
    ) -> None:
        self._percent = percent
        self._burst_ns = min(_BURST_NS, reading_seconds * 1e9)
        self._prices, self._controls, self._directory = prices, controls, directory
        self._samples_waits = samples_waits
        self._previous_ns = self._glanced_ns = probe_clock_ns()
        self._governed: dict[int, _Governed] = {}
        self._probed = controls.readings.probed_so_far()
        self._early: list[Reading] = []
        self._spared: Container[int] = ()
        self._crowd = 0

    @property
    def missing_waits(self) -> set[int]:
        """The processes that may be in a wait that no probe saw begin."""
        every = self._governed.items()
        return {id_ for id_, each in every if each.may_wait_unseen_until_ns > self._previous_ns}

    def spare(self, processes: Container[int]) -> None:
        """These seem to hang. Only exact probes can tell that from a run of long waits."""
        self._spared = processes

    def is_overspent(self) -> bool:
        """Whether the probes have cost some process more than its share since the last reading."""
        now = probe_clock_ns()
        if now - self._glanced_ns < _GLANCE_NS or len(self._early) >= _MOST_EARLY_READINGS:
            return False
        self._glanced_ns = now
        calls, work_ns = map(operator.sub, self._controls.readings.probed_so_far(), self._probed)
        return any(
            self._is_over_share(calls[id_] * self._launch_ns(id_) + work_ns[id_], now)
            for id_ in calls.keys() & self._directory.owners.keys()
        )

    def act_early(self, reading: Reading) -> None:
        """Plan from a reading that is not due. Its counts join those of the next."""
        self._early.append(self._govern(reading))

    def complete(self, reading: Reading) -> Reading:
        """The reading, with estimates added."""
        parts, self._early = [*self._early, self._govern(reading)], []
        for governed in self._governed.values():
            governed.loads.append(Counter())
        return dataclasses.replace(
            reading,
            counts=[entry for part in parts for entry in part.counts],
            kernel_counts=[entry for part in parts for entry in part.kernel_counts],
            site_counts=[entry for part in parts for entry in part.site_counts],
            launched_graphs=[entry for part in parts for entry in part.launched_graphs],
            losses=sum((part.losses for part in parts), Counter()),
            threads=defaultdict(
                set,
                {p: set().union(*(part.threads[p] for part in parts)) for p in reading.processes},
            ),
        )

    def _govern(self, reading: Reading) -> Reading:
        self._probed = self._controls.readings.probed_so_far()
        calls: defaultdict[int, Calls] = defaultdict(Calls)
        for key, increase in (*reading.all_counts, *reading.site_counts, *reading.calls):
            calls[key.process].add(key, increase)
        for process in (reading.processes.keys() | calls.keys()) - self._governed.keys():
            self._governed[process] = _Governed(self._directory.process(process))

        self._crowd = sum(bool(each.launches) for each in self._governed.values())
        every: Counts = []
        for process, governed in list(self._governed.items()):
            own = calls[process]
            launches, unprobed = self._unseen_launches(governed, own, reading)
            launched = own.launches + sum(launches_in(*entry) for entry in launches)
            estimates = self._unseen_calls(governed, own, launched, reading.now_ns)
            own.every += estimates
            every += [*own.every, *launches, *unprobed, *markers(process, estimates + launches)]
            if status := reading.processes.get(process):
                self._plan(governed, status, own, reading.now_ns)
            else:
                del self._governed[process]
        self._previous_ns = reading.now_ns
        by_type: defaultdict[type, list[Any]] = defaultdict(list)
        for entry in every:
            by_type[type(entry[0])].append(entry)
        return dataclasses.replace(
            reading,
            counts=[entry for entry in by_type[abi.CountKey] if entry[0].metric not in OF_COST],
            kernel_counts=by_type[abi.KernelKey],
            site_counts=by_type[abi.SiteKey],
        )

    def _unseen_calls(
        self, governed: _Governed, calls: Calls, launches: int, now_ns: int
    ) -> Counts:
        if not (sampler := governed.calls):
            return []
        governed.may_wait_unseen_until_ns = now_ns + _UNSEEN_WAIT_NS
        process = governed.process
        launches_ns = total(calls.every, abi.Metric.PACE).events * self._launch_ns(process.id)
        probes_ns = self._costs(process, calls.sampled).total() + launches_ns
        launches *= sampler.is_paced
        estimates = governed.call_estimator.unseen(
            calls, sampler.take_exposure(now_ns), probes_ns / sampler.threads, launches
        )
        sampler.has_large_calls = governed.call_estimator.has_large_calls
        return estimates

    def _unseen_launches(
        self, governed: _Governed, calls: Calls, reading: Reading
    ) -> tuple[Counts, Counts]:
        """And the count of the time without probes."""
        process, sampler, estimator = governed.process, governed.launches, governed.launch_estimator
        exposure = (
            sampler.take_exposure(reading.now_ns) if sampler else self._exposure(process, reading)
        )
        per_thread = calls.launches / (reading.launching_threads[process.id] or 1)
        unseen = governed.call_estimator.foreseen(sum(exposure))
        estimator.observe(calls, exposure, per_thread * self._launch_ns(process.id), unseen)
        status = reading.processes.get(process.id)
        estimates = (
            estimator.unseen(exposure.unprobed_ns, status and status.epoch) if sampler else []
        )
        unprobed = abi.CountKey(process.id, 0, abi.Metric.UNPROBED_TIME, bool(sampler), 0, 0)
        is_told = sampler or exposure.unprobed_ns
        return estimates, [(unprobed, abi.Count(1, exposure.unprobed_ns))] if is_told else []

    def _exposure(self, process: Process, reading: Reading) -> Exposure:
        """Beside a restrained process, a new one has no probes until the agent has noticed it."""
        start = min(max(self._previous_ns, process.first_call_ns), reading.now_ns)
        since = self._controls.placement.probed_since_ns(process.pid)
        if since is None:
            since = reading.now_ns if process.first_call_ns > self._previous_ns else start
        since = min(max(since, start), reading.now_ns)
        return Exposure(reading.now_ns - since, since - start)

    def _stretch_ns(self, now_ns: int) -> float:
        """The time since the last reading, or more if that is too short to judge anyone by."""
        return max(now_ns - self._previous_ns, self._burst_ns)

    def _is_over_share(self, spent_ns: float, now_ns: int) -> bool:
        return spent_ns > self._stretch_ns(now_ns) * self._percent / 100

    def _launch_ns(self, process: int) -> float:
        return self._prices.traps_ns(self._directory.process(process).pid, LAUNCH_ENTRIES)

    def _costs(self, process: Process, counts: Counts) -> Counter[str]:
        """By the name of each frequent function, and under "" for the others but launches."""
        costs = Counter[str]()
        for key, calls in counts:
            if (
                isinstance(key, abi.CountKey)
                and key.metric == abi.Metric.PROBED_CALLS
                and not key.variant
            ):
                function = FUNCTIONS[key.item]
                name = probe_name(function) if function.family in FREQUENT else ""
                costs[name] += round(self._prices.calls_ns(process.pid, key, calls))
        return costs

    def _load(self, governed: _Governed, calls: Calls, now_ns: int) -> Load:
        process, seconds = governed.process, self._stretch_ns(now_ns) / 1e9
        launch_ns = calls.launches * self._launch_ns(process.id)
        rate = calls.launches / seconds
        if governed.launches or self._is_over_share(launch_ns, now_ns):
            rate = governed.launch_estimator.launches_per_second
        costs = self._costs(process, calls.every)
        if governed.calls or self._is_over_share(costs.total(), now_ns):
            seconds = max(now_ns - self._previous_ns, 1) / 1e9
        latest = Counter({name: round(ns / seconds) for name, ns in costs.items()})
        fixed = latest.pop("", 0) / 1e9
        governed.loads[-1] |= latest + Counter({LAUNCH_ENTRIES: round(rate)})
        highest = functools.reduce(operator.or_, governed.loads, Counter[str]())
        launches, frequent = (
            highest.pop(LAUNCH_ENTRIES, 0),
            {k: ns / 1e9 for k, ns in highest.items()},
        )
        if self._samples_waits and process.id not in self._spared:
            return Load(launches, frequent, fixed)
        return Load(launches, {}, fixed + sum(frequent.values()))

    def _plan(
        self, governed: _Governed, status: abi.ProcessStatus, calls: Calls, now_ns: int
    ) -> None:
        load, has_returns = (
            self._load(governed, calls, now_ns),
            self._controls.placement.has_launch_returns,
        )
        cost = self._prices.launch(governed.process.pid)
        plan = plan_for(load, cost, self._percent / 100, offers_detail=has_returns)
        limits_launches = plan.launch_duty < 1 or (has_returns and not plan.full_detail)
        if governed.launches and governed.launches.has_ended():
            governed.launches = None
        if governed.calls and governed.calls.has_ended():
            governed.calls, governed.call_estimator = None, CallEstimator()
        for sampler, is_needed in (
            (governed.launches, limits_launches),
            (governed.calls, plan.sampled),
        ):
            if sampler and is_needed:
                sampler.plan, sampler.crowd = plan, self._crowd
            elif sampler:
                sampler.lift()
        if limits_launches and not governed.launches:
            governed.launches = LaunchSampler(status, plan, self._controls, now_ns)
        if plan.sampled and not governed.calls:
            governed.calls = CallSampler(
                status, plan, self._controls, now_ns, self._prices.traps_ns
            )
        if (limits_launches or plan.sampled) and bool(plan.sampled) not in governed.announced:
            governed.announced.add(bool(plan.sampled))
            self._announce(governed.process, load, plan)

    def _announce(self, process: Process, load: Load, plan: Plan) -> None:
        names = ", ".join(plan.sampled)
        others = f" Calls of {names} are probed up to {plan.call_duty:.0%} of the time."
        log.info(
            "Process %d (%s) launches %d times a second. To cost it under %g%%, its launches "
            "are counted without their latency and errors, up to %.0f%% of the time.%s",
            *(process.pid, process.executable, load.launches),
            *(self._percent, 100 * plan.launch_duty, others if plan.sampled else ""),
        )
