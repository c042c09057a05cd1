"""Sharing a machine with the running service, which would slow a bench and be slowed by it."""

from contextlib import ExitStack

from edge.console import console
from edge.errors import UserError
from edge.service.pause import asking_for_a_pause
from edge.service.status import ServiceStatus, ask_status


def refuse_if_armed() -> ServiceStatus | None:
    if (service := ask_status()) and service.armed:
        raise UserError("The vehicle is armed, and a bench would slow its detector. Land first.")
    return service


def make_room(stack: ExitStack) -> bool:
    """Whether a service runs here. It pauses until `stack` closes, if that is safe."""
    if not (service := refuse_if_armed()):
        return False
    if service.armed is None:
        console.print(
            "Skyspot is running here and hears no autopilot, so it will not pause, and its work "
            "slows what is measured. For true figures, stop it or power the autopilot.",
            style="yellow",
        )
    else:
        stack.enter_context(asking_for_a_pause())
        console.print("Skyspot is running here. It pauses meanwhile, and keeps its camera.")
    return True
