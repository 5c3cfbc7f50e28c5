"""Rows that the table has in the version of another day's file, rightly or not."""

import math
from datetime import date

from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles


def set_aside_replaced(sides: Sides, files: SourceFiles) -> int:
    """Drop the file's rows that an upsert has since replaced, and return how many."""
    key = f"hash({sides.key})"
    later = [
        f"SELECT {key} FROM ({shaped})"
        for _, file in files.around(0, math.inf)
        if (shaped := sides.shaped_like_file(file.raw))
    ]
    dropped = sides.drop_from_file(f"WHERE {key} IN ({' UNION '.join(later)})") if later else 0
    sides.day_count = sides.job.count("day_rows")
    return dropped


def set_aside_outdated(sides: Sides, files: SourceFiles) -> int:
    """Drop the pairs in which an upsert kept the newer version that an earlier file had sent."""
    if sides.mode != "upsert" or not sides.version:
        return 0
    newer = f"paired WHERE t{sides.version.index} > f{sides.version.index}"
    before = left = sides.job.count(newer)
    for _, file in files.around(math.inf, 0) if left else ():
        if shaped := sides.shaped_like_file(file.raw):
            left -= sides.job.row(f"DELETE FROM {newer} AND h IN (SELECT h FROM ({shaped}))")[0]
        if not left:
            break
    return before - left


def mark_stale(sides: Sides, files: SourceFiles) -> date | None:
    """Define `stale`, the hashes of paired rows that are as in the file before; give its day."""
    if sides.mode == "append" or not sides.job.count("paired") or not files.previous:
        return None
    day, file = files.previous
    if not (shaped := sides.shaped_like_file(file.raw)):
        return None
    sides.job.run(f"CREATE TABLE stale AS SELECT h FROM paired SEMI JOIN ({shaped}) USING (h)")
    return day
