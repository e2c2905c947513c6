"""For vLLM's `--scheduler-cls`: its usual one, noting steps for benchmarks/framework_job.py.

A step is a batch of requests, and its yardstick is the scheduler's own work on them.
"""

import os
import time
from pathlib import Path
from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler


class Scheduler(AsyncScheduler):
    _taken = 0.0

    def schedule(self, *arguments: Any) -> Any:
        began = time.thread_time()
        scheduled = super().schedule(*arguments)
        self._taken += time.thread_time() - began
        return scheduled

    def update_from_output(self, *arguments: Any) -> Any:
        was_busy, began = self.has_unfinished_requests(), time.thread_time()
        outputs = super().update_from_output(*arguments)
        self._taken += time.thread_time() - began
        if was_busy and not self.has_unfinished_requests():
            with Path(os.environ["STEPS"]).open("a") as steps:
                print(time.monotonic(), self._taken, file=steps)
            self._taken = 0.0
        return outputs
