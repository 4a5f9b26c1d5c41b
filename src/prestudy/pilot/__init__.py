"""Users' own data files, read into clean frames."""

from prestudy.pilot.reader import Pilot, read_pilot

__all__ = ["Pilot", "read_pilot"]
