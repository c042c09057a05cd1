"""Pascal VOC's format: one XML file an image."""

from pathlib import Path
from xml.etree import ElementTree

from edge.files import read_text
from trainer.data.collect import IGNORED, Collector, Row, files_by_stem, split_of
from trainer.data.dataset import Dataset
from trainer.data.image_index import ImageIndex

CORNERS = ("xmin", "ymin", "xmax", "ymax")

NamedBox = tuple[str | None, tuple[float, float, float, float]]  # no name: marked difficult


def read(root: Path) -> Dataset | None:
    files = sorted(
        f for f in root.rglob("*") if f.suffix.lower() == ".xml" and not f.name.startswith(".")
    )
    collector = Collector()
    index, listed = ImageIndex(root, collector), _listed_splits(root)
    entries = []
    for path in files:
        try:
            top = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            collector.report(
                path, getattr(error, "position", [None])[0], "bad file", f"not valid XML ({error})"
            )
            continue
        if top.tag != "annotation":
            continue
        # People rename images with their XML files, and leave the name inside as it was.
        name = (
            path.name if index.has(path.name) else (top.findtext("filename") or path.name).strip()
        )
        stated = top.findtext("size/width"), top.findtext("size/height")
        if (image := index.find(name, path)) and (size := collector.image_size(image, stated)):
            entries.append((path, image, size, _boxes(top, path, collector)))
    if not entries and not collector.problems:
        return None
    labels = sorted({name for *_, boxes in entries for name, _ in boxes if name})
    for path, image, size, boxes in entries:
        rows = [Row(None, labels.index(name) if name else IGNORED, box) for name, box in boxes]
        collector.add(listed.get(path.stem) or split_of(path.parent, root), image, size, path, rows)
    return collector.finish(root, "VOC", labels)


def _listed_splits(root: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for folder in root.rglob("ImageSets/Main"):
        lists = files_by_stem(folder, ".txt")
        for name in "trainval", "train", "val", "test":
            if name in lists:
                stems = filter(None, map(str.strip, read_text(lists[name]).splitlines()))
                splits |= dict.fromkeys(stems, "train" if name == "trainval" else name)
    return splits


def _boxes(top: ElementTree.Element, path: Path, collector: Collector) -> list[NamedBox]:
    boxes: list[NamedBox] = []
    for number, item in enumerate(top.findall("object"), 1):
        name = (item.findtext("name") or "").strip()
        try:
            left, upper, right, lower = (
                float(item.findtext(f"bndbox/{key}", "").replace(",", ".")) for key in CORNERS
            )
        except ValueError:
            name = ""
        if not name:
            collector.report(path, None, "bad row", f"object {number} lacks a name or four corners")
            continue
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        # VOC counts pixels from 1 and includes the last.
        boxes.append(
            (None if difficult else name, (max(left - 1, 0), max(upper - 1, 0), right, lower))
        )
    return boxes
