"""From the text of `--tta` to named techniques."""

import re
from collections.abc import Iterable

from edge.errors import UserError, suggest
from edge.inference.fit import View
from edge.voting.techniques import TECHNIQUES, Technique

PRESETS = {
    "flip": ("none", "hflip"),
    "colour": ("raiseBlue", "raiseGreen", "raiseRed", "raiseHue", "raiseSatu"),
    "light": ("smaller", "hflipLarger"),
}
ALIASES = {"color": "colour", "tiles": "tiles2"}
TILE_OVERLAP = 0.2
MAX_TILES_A_SIDE = 7


def tiles(count: int) -> dict[str, Technique]:
    """The whole frame, and `count` × `count` equal tiles of its shape."""
    side = 1 / (count - (count - 1) * TILE_OVERLAP)
    starts = [index * side * (1 - TILE_OVERLAP) for index in range(count)]
    return {"none": TECHNIQUES["none"]} | {
        f"tile{row + 1}.{column + 1}/{count}": Technique(View((x, y, x + side, y + side)))
        for row, y in enumerate(starts)
        for column, x in enumerate(starts)
    }


def parse_views(wanted: str | Iterable[str] | None) -> dict[str, Technique]:
    """Techniques and presets, in any case and with any separator. Equal views vote once."""
    text = wanted if isinstance(wanted, str) else " ".join(wanted or ())
    known = {name.lower(): (name,) for name in TECHNIQUES} | PRESETS
    views: dict[Technique, str] = {}
    for word in re.findall(r"[^\s,;+]+", text) or ["none"]:
        key = re.sub("[-_]", "", word.lower())
        key = ALIASES.get(key, key)
        if tiled := re.fullmatch(f"tiles([2-{MAX_TILES_A_SIDE}])", key):
            named = tiles(int(tiled[1]))
        elif key in known:
            named = {name: TECHNIQUES[name] for name in known[key]}
        else:
            raise UserError(
                f"Unknown view '{word}'. {suggest(word, [*PRESETS, 'tiles', *TECHNIQUES])}"
            )
        for name, technique in named.items():
            views.setdefault(technique, name)
    return {name: technique for technique, name in views.items()}
