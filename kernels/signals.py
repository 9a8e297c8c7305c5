"""How teams wait for each other, and for the host."""

from .structs import I32
from .team import acquire, inline, pause, read, routine


@inline
def stopped(flag: I32) -> bool:
    """Whether the host has asked all teams to return."""
    return read(flag) != 0


@routine
def wait_for(flag: I32, stop: I32) -> bool:
    """Wait until another team has published. Returns False if the host says to return."""
    while not read(flag):
        if stopped(stop):
            return False
        pause()
    acquire()
    return True
