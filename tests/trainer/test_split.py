from pathlib import Path

import pytest

from edge.errors import UserError
from trainer.data.dataset import UNSPLIT, Dataset, Sample
from trainer.data.split import clip_of, training_splits


def dataset(names):
    return Dataset("", ("a",), {UNSPLIT: [Sample(Path(name), 9, 9) for name in names]}, [])


@pytest.mark.parametrize(
    "pattern",
    [
        "frame_2019082909111{}_x_{:07}.jpg",
        "000000{}_{:05}_d_0000001.jpg",
        "DJI_000{}_frame{}.png",
        "flight{}/{}.jpg",
        "v{}_mp4-{}_jpg.rf.3fa9.jpg",
    ],
)
def test_no_clip_is_on_both_sides(pattern):
    clips = {pattern.format(clip, frame): clip for clip in range(8) for frame in range(12)}
    train, val = (
        {clips[str(each.path)] for each in split} for split in training_splits(dataset(clips))
    )
    assert (len(train), len(val), train & val) == (6, 2, set())


def test_one_clip_holds_out_its_end():
    _, val = training_splits(dataset(f"frame{number}.jpg" for number in range(20)))
    assert [each.path.stem for each in val] == ["frame16", "frame17", "frame18", "frame19"]


def test_named_clips_are_held_out():
    data = dataset(["north_1.jpg", "north_2.jpg", "south_1.jpg"])
    assert [clip_of(each.path) for each in training_splits(data, ["south"])[1]] == ["south"]
    with pytest.raises(UserError, match="Did you mean 'south'"):
        training_splits(data, ["suoth"])
