"""Keeps a fault in one rule from stopping the others, and the agent with them."""

import logging
from collections.abc import Callable
from typing import TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Guard:
    def __init__(self) -> None:
        self._failed: set[str] = set()

    def run(self, name: str, rule: Callable[[], Result]) -> Result | None:
        try:
            return rule()
        except Exception:
            if name not in self._failed:
                self._failed.add(name)
                log.exception(
                    "The rule for %s has failed. The rest go on. Please report this.", name
                )
            return None
