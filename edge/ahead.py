"""Decoding the next pictures while the detector works on this one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = min(os.cpu_count() or 1, 8)


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Iterator[Future[Result]]:
    """In order. Unlike an executor's own `map`, it holds only a few results at a time."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft()
        yield from pending


def prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of which may be None, made on another thread."""
    for future in ahead(lambda source: next(source, None), repeat(items), workers=1):
        if (item := future.result()) is None:
            return
        yield item
