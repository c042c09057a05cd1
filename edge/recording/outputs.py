"""Where reports are saved. A file that someone may have edited is never replaced."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from edge.errors import UserError
from edge.files import write_atomically
from edge.ground.formats import FORMATS
from edge.ground.report import Report
from edge.recording.report_page import MARK

PAGE = ".html"


def documents_of(reports: Sequence[Report]) -> dict[str, bytes]:
    return {suffix: each.document(reports) for suffix, each in FORMATS.items()}


def report_files(log: Path, outs: Sequence[Path]) -> list[Path]:
    """A folder stands for the page and all the ground's files. By default it is a new one."""
    if not outs:
        first = log / "report" if log.is_dir() else log.with_name(f"{log.stem}-report")
        names = (first.name + f"-{number}" * (number > 1) for number in count(1))
        outs = [next(each for each in map(first.with_name, names) if not each.exists())]
    files = []
    for out in outs:
        if out.is_dir() or not (out.suffix or out.exists()):
            files += [out / f"report{PAGE}", *(out / f"objects{suffix}" for suffix in FORMATS)]
        else:
            files.append(check_suffix(out, [PAGE, *FORMATS]))
    return files


def check_suffix(out: Path, suffixes: Sequence[str]) -> Path:
    if out.suffix.lower() not in suffixes:
        raise UserError(f"--out must end in one of {', '.join(suffixes)}, not '{out.name}'.")
    return out


def save(files: Sequence[Path], documents: Mapping[str, bytes]) -> None:
    contents = {file: documents[file.suffix.lower()] for file in files}
    for file, content in contents.items():
        before = file.read_bytes() if file.is_file() else b""
        if before not in (b"", content) and not (MARK in content[:999] and MARK in before[:999]):
            raise UserError(f"{file} exists, and holds something else. Choose another --out.")
    for file, content in contents.items():
        write_atomically(file, content)
