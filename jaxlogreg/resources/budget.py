"""How much memory a fit may use, and how that is divided."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from jaxlogreg.errors import warn
from jaxlogreg.resources.brake import peak_bytes, resident_bytes
from jaxlogreg.resources.threads import own_threads
from jaxlogreg.sizes import in_words

_GROWTH = 150 << 20  # What libraries and the compiler add to the process, whatever the data.
_LEAST_SPARE = 48 << 20
_FREE_SHARE = 0.8  # Of the machine's free memory. Other programs grow too.
_PART_BYTES = 48 << 20  # The work on a larger part would hide no more of Python's overhead.
_LEAST_AT_ONCE = 3
_HELD = 3  # Rows in memory are copied once as they are joined, and leave half to the solver.
_WORK_COPIES = 4  # Work on a part takes up to this many times its size.
_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Budget(NamedTuple):
    spare: int  # Bytes, beyond what the process needs with no data.
    limit: int  # On the whole process.

    @classmethod
    def of(cls, limit: int | None) -> "Budget":
        """For a `limit` on the whole process, within the machine's and the container's."""
        import psutil  # Fits on arrays do without.

        used = resident_bytes()
        free = min([psutil.virtual_memory().available, *(each - used for each in _cgroup_limits())])
        spare = int(_FREE_SHARE * free)
        if limit is not None and limit < used:
            message = f"The process already holds {in_words(used)}, more than the memory budget."
            warn(message)
        spare = spare if limit is None else min(spare, limit - used)
        return cls(max(spare - _GROWTH, _LEAST_SPARE), used + spare)

    def warn_if_passed(self, earlier_peak: int) -> None:
        """Some of what is planned rests on estimates, so the outcome is checked."""
        if (peak := peak_bytes()) > self.limit > earlier_peak:
            message = f"The process took {in_words(peak)}, which is over the memory budget."
            warn(message)

    @property
    def held_bytes(self) -> int:
        """Rows that take more go to the disk."""
        return self.spare // _HELD

    @property
    def part_bytes(self) -> int:
        return min(self.spare // (_LEAST_AT_ONCE * _WORK_COPIES), _PART_BYTES)

    @property
    def parts_at_once(self) -> int:
        """One for each core, and one that waits for the disk."""
        with own_threads() as threads:
            return min(threads + 1, self.spare // (_WORK_COPIES * self.part_bytes))

    @property
    def room(self) -> int:
        """For the solver's samples, matrices and vectors."""
        return self.spare // 2


@cache
def _cgroup_limits() -> list[int]:
    """Of the Linux control groups that hold this process, as containers and Slurm set them."""
    limits = []
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        group = Path(path.lstrip("/"))
        for each in [group, *group.parents] if name else ():
            file = _CGROUPS / controller / each / str(name)
            if file.is_file() and (text := file.read_text().strip()).isdecimal():
                limits.append(int(text))
    return limits


def check_room(what: str, needed: float, room: float, advice: str) -> None:
    if needed > room:
        raise ValueError(
            f"{what} would take about {in_words(needed)} of memory, and there is room for "
            f"{in_words(room)}. Allow more with --memory, or {advice}."
        )
