"""How much memory a program takes."""

import psutil


def memory_mib(process: psutil.Process) -> float:
    """Of it and its children, with shared pages counted once (PSS, where the system has it)."""
    uses = (each.memory_full_info() for each in (process, *process.children(recursive=True)))
    return sum(getattr(each, "pss", each.uss) for each in uses) / 2**20
