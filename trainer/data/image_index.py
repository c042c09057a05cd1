"""Finding the image that a label file names."""

import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from edge.images import list_images
from trainer.data.collect import Collector, split_of


class ImageIndex:
    """The images below a folder by stem, whatever their case and extension."""

    def __init__(self, root: Path, collector: Collector) -> None:
        self._root, self._collector = root, collector
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in list_images(root):
            self._by_stem[path.stem.casefold()].append(path)

    def __bool__(self) -> bool:
        return bool(self._by_stem)

    def has(self, name: str) -> bool:
        return PureWindowsPath(name).stem.casefold() in self._by_stem

    def find(self, name: str, source: Path) -> Path | None:
        """The image that `source` calls `name`. A missing or ambiguous one is reported."""
        named = PureWindowsPath(name)  # which takes either slash
        found = self._by_stem.get(named.stem.casefold(), [])
        if len(found) > 1:
            likeness = [self._likeness(path, named, source) for path in found]
            found = [
                path for path, score in zip(found, likeness, strict=True) if score == max(likeness)
            ]
        if len(found) == 1:
            return found[0]
        if found:
            self._collector.report(
                source, None, "ambiguous image", f"{name} may be {found[0]} or {found[1]}"
            )
        else:
            self._collector.report(
                source, None, "missing image", f"{name} is not below {self._root}"
            )
        return None

    def _likeness(self, path: Path, named: PureWindowsPath, source: Path) -> tuple[int, ...]:
        folders = zip(reversed(path.parent.parts), reversed(named.parent.parts), strict=False)
        return (
            sum(ours == theirs for ours, theirs in folders),
            len(Path(os.path.commonpath([path.absolute(), source.absolute()])).parts),
            split_of(path.parent, self._root) == split_of(source, self._root),
            path.suffix.lower() == named.suffix.lower(),
            path.suffix.lower() != ".png",  # VOC keeps its masks as PNG under the same stem
        )
