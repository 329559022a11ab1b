"""Moved to `atomic`."""

from rankfill._files.atomic import check_replaceable, part_path, replacing_folder

__all__ = ["check_replaceable", "part_path", "replacing_folder"]
