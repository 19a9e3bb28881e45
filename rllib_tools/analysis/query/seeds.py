"""Lists of seeds as the command line has them: 3,17,40-49."""

import re
from collections.abc import Iterable

MAX_SEEDS = 1_000_000
_SEED_OR_RANGE = re.compile(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", re.ASCII)


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        found = _SEED_OR_RANGE.fullmatch(part)
        first, last = map(int, found.groups(default=found[1])) if found else (0, -1)
        if last < first:
            raise ValueError(f"Write seeds as 3,17,40-49. {part.strip()!r} is no seed or range.")
        if len(seeds) + last - first >= MAX_SEEDS:
            raise ValueError(f"A list can have {MAX_SEEDS:,} seeds at most. Give fewer.")
        seeds += range(first, last + 1)
    return seeds


def format_seeds(seeds: Iterable[int]) -> str:
    ranges: list[list[int]] = []
    for seed in sorted(set(seeds)):
        if ranges and ranges[-1][1] == seed - 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
