"""Spreads the CPU's work over its cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_own_share: ContextVar[int | None] = ContextVar("threads", default=None)  # Within `in_order`.


class _Blas:
    """Lends BLAS's threads to our own pool.

    After each call BLAS's idle threads spin for milliseconds, on the cores that a pass needs. Its
    limit is process-wide, and only the thread that lowered it can restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._controller: ThreadpoolController | None = None
        self._lent: int | None = None

    @contextmanager
    def lend(self) -> Iterator[int]:
        with ExitStack() as restoring:
            with self._lock:
                threads = _own_share.get() or self._lent or self._lower(restoring)
            yield threads

    def _lower(self, restoring: ExitStack) -> int:
        self._controller = self._controller or ThreadpoolController().select(user_api="blas")
        # BLAS already obeys CPU affinity, OMP_NUM_THREADS and joblib's limits.
        counts = [library.num_threads for library in self._controller.lib_controllers]
        self._lent = min(counts or [os.cpu_count() or 1])
        restoring.callback(setattr, self, "_lent", None)
        restoring.enter_context(self._controller.limit(limits=1))
        return self._lent


# Holds BLAS to one thread, and gives the number of threads to use in its place.
own_threads = _Blas().lend


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor((os.cpu_count() or 1) + 1, thread_name_prefix="jaxlogreg")


def in_background(work: Callable[[], R]) -> Future[R]:
    # The copied context carries NumPy's error state.
    return _pool(os.getpid()).submit(copy_context().run, work)


def for_each(work: Callable[[T], R], items: Sequence[T], are_small: bool = False) -> list[R]:
    """`work` for each item, on whichever thread is free. It must not use the pool itself."""
    if are_small or _own_share.get() == 1:
        return [work(item) for item in items]
    futures = [in_background(partial(work, item)) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def in_order(work: Callable[[T], R], items: Sequence[T], at_once: int) -> Iterator[R]:
    """`work` for each item, on up to `at_once` of them at a time, which divide the cores."""
    if (at_once := min(at_once, len(items))) <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    with own_threads() as threads:
        context, workers = copy_context(), _workers(os.getpid(), at_once)
        context.run(_own_share.set, max(threads // at_once, 1))
        try:
            for item in items:
                pending.append(workers.submit(context.copy().run, work, item))
                if len(pending) > at_once:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


@cache
def _workers(_process: int, count: int) -> ThreadPoolExecutor:
    """They are kept, because glibc gives new threads new heaps, and each holds on to memory."""
    return ThreadPoolExecutor(count, thread_name_prefix="jaxlogreg")


def share_out(work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Call `work` on one run of the items in each thread. Fixed shares keep sums reproducible."""
    if len(items) <= 1:
        return [work(items)]
    with own_threads() as threads:
        count = min(threads, len(items))
        first, *rest = (
            items[share * len(items) // count : (share + 1) * len(items) // count]
            for share in range(count)
        )
        futures = [in_background(partial(work, share)) for share in rest]
        return [work(first), *(future.result() for future in futures)]
