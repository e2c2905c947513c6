"""All the security rules, with what they remember of one workload on one GPU."""

from otel_cuda.findings.security import workload
from otel_cuda.findings.security.alarm import Alarm, Sighting
from otel_cuda.findings.security.allow_list import AllowList
from otel_cuda.findings.security.exfiltration import Exfiltration
from otel_cuda.findings.security.mining import Mining
from otel_cuda.policy.model import Policy, Terms
from otel_cuda.signals.subject import Subject


class Rules:
    def __init__(self) -> None:
        self._rules = (workload.judge, AllowList().judge, Mining().judge, Exfiltration().judge)
        self._policy: Policy | None = None
        self._subject: Subject | None = None
        self._terms = Terms()

    def judge(self, sighting: Sighting, policy: Policy) -> list[Alarm]:
        subject, before = sighting.sample.subject, self._subject
        if policy is not self._policy or not before or subject.resource != before.resource:
            self._policy, self._subject, self._terms = policy, subject, policy.terms(subject)
        return [alarm for judge in self._rules for alarm in judge(sighting, self._terms)]
