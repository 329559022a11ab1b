"""The one parser of times, for files and frames: numbers as they are, and the rest in seconds."""

from rankfill._table.calendars.read import read_times
from rankfill._table.calendars.reading import Reading

__all__ = ["Reading", "read_times"]
