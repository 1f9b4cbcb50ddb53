"""Times contenders in turns, so that a change in the machine's speed touches them all alike."""

import gc
import resource
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from statistics import median
from time import perf_counter
from typing import Any

ROUNDS = 7
TRIES_FOR_A_CLEAN_CALL = 3
WARM_UP_CALLS = 8  # it takes about six to win the last-level cache back from another contender

# In seconds.
TURN = 0.006
ALLOWANCE = 0.4  # after this much, a contender takes no more turns
WARM_UP = 0.03  # at most, before each turn
TOO_LONG_TO_REPEAT = 1.5
FOR_EACH_FAULT = 2e-4  # a call is clean if it lasts this long for each page fault that it had


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@dataclass
class Contender:
    call: Callable[[], Any]
    enter: Callable[[], None] = lambda: None  # before each turn
    first: float = WARM_UP  # the seconds of the call that gave its result, once there is one
    clean: list[float] = field(default_factory=list)
    faulting: list[float] = field(default_factory=list)  # these count only if none is clean

    def _timed(self) -> tuple[Any, float, list[float]]:
        """The result, the seconds, and the list that they belong in."""
        faults, start = page_faults(), perf_counter()
        result = self.call()
        seconds = perf_counter() - start
        is_clean = (page_faults() - faults) * FOR_EACH_FAULT <= seconds
        return result, seconds, self.clean if is_clean else self.faulting

    def result(self) -> Any:
        self.enter()
        result, self.first, samples = self._timed()
        if self.first > TOO_LONG_TO_REPEAT:
            samples.append(self.first)
        return result

    def take_turn(self) -> None:
        self.enter()
        for _ in range(min(WARM_UP_CALLS, int(WARM_UP / self.fastest))):
            self.call()
        end = perf_counter() + TURN
        for calls in count(1):
            seconds, samples = self._timed()[1:]
            samples.append(seconds)
            if perf_counter() > end and (self.clean or calls >= TRIES_FOR_A_CLEAN_CALL):
                break

    @property
    def fastest(self) -> float:
        return min(self.clean or self.faulting or [self.first])

    @property
    def milliseconds(self) -> float:
        return 1000 * median(self.clean or self.faulting)


def alternate(contenders: Sequence[Contender], rounds: int) -> None:
    allowance = ALLOWANCE * max(1, rounds / ROUNDS)
    gc.disable()
    try:
        for _ in range(rounds):
            for contender in contenders:
                if sum(contender.clean) < allowance and sum(contender.faulting) < 10 * allowance:
                    contender.take_turn()
    finally:
        gc.enable()
