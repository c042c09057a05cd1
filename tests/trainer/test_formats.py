"""Each reader, on files written by hand as their own tools write them."""

import json
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from edge.errors import UserError
from edge.images import read_image
from trainer.data.collect import Collector, split_numbers
from trainer.data.load import load_dataset
from trainer.data.visdrone import _rows

VISDRONE = "10,20,30,40,1,4,0,0\n50,5,20,10,0,0,0,0\n1,2,3,4,0,11,0,0\n"
VOC = """<annotation><filename>{name}</filename><size><width>100</width><height>80</height></size>
<object><name>boat</name><difficult>0</difficult><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>60</ymax></bndbox>
<part><name>mast</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part></object>
<object><name>boat</name><difficult>1</difficult><bndbox><xmin>51</xmin><ymin>6</ymin><xmax>70</xmax><ymax>15</ymax></bndbox></object>
</annotation>"""
BOX, REGION = [[10, 20, 40, 60]], [[50, 5, 70, 15]]


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_bytes(content.encode())
        else:
            (content or Image.new("RGB", (100, 80))).save(path)
    return root


@pytest.mark.parametrize(
    "text",
    [
        VISDRONE,
        "\ufeff" + VISDRONE,
        VISDRONE.replace("\n", "\r\n"),
        VISDRONE.replace("\n", "\r"),
        VISDRONE.replace("\n", ",\n\n,,,,\n"),
        VISDRONE.replace(",", " , "),
        VISDRONE.replace(",", ", "),
        VISDRONE.replace(",", ";").replace("30", "30,0"),
        VISDRONE.replace(",", "\t").rstrip(),
    ],
)
def test_visdrone_rows_as_people_save_them(tmp_path, text):
    dataset = load_dataset(
        write(tmp_path / "дані 1", {"images/ü.JPG": None, "annotations/ü.TXT": text})
    )
    (sample,) = dataset.samples
    assert (sample.boxes.tolist(), sample.ignored.tolist(), len(sample.others)) == (BOX, REGION, 1)
    assert (dataset.labels[sample.class_ids[0]], dataset.problems) == ("car", [])


def test_each_problem_is_skipped_and_named_with_its_line(cli, tmp_path):
    rows = ["10,20,30,40,1,4,0,0"] * 2 + [
        "1,1,5,0,1,4,0,0",
        "1,1,5,5,1,12,0,0",
        "a,b",
        "1,2,3",
        "200,1,5,5,1,4,0,0",
        "nan,1,5,5,1,4,0,0",
    ]
    files = {
        "images/a.jpg": None,
        "annotations/a.txt": "\n".join(rows),
        "images/empty.jpg": None,
        "annotations/empty.txt": "",
    }
    write(
        tmp_path,
        files
        | {
            "images/text.jpg": "words",
            "annotations/text.txt": "",
            "images/bare.jpg": None,
            "annotations/cut.txt": "",
        },
    )
    noise = np.random.default_rng(0).integers(0, 255, (80, 100, 3), np.uint8)
    (tmp_path / "images/cut.png").write_bytes(cv2.imencode(".png", noise)[1].tobytes()[:3000])
    summary = json.loads(cli("data", "check", tmp_path, "--json", "--size", 200).out)
    assert (
        summary["images"],
        summary["boxes"],
        summary["classes"]["car"],
        summary["object_sizes"]["32-96"],
    ) == (2, 1, 1, 1)
    assert [
        (each["file"].split("/")[-1], each["line"], each["kind"]) for each in summary["problems"]
    ] == [
        ("a.txt", 2, "duplicate box"),
        ("a.txt", 3, "zero-size box"),
        ("a.txt", 4, "unknown class"),
        ("a.txt", 5, "bad row"),
        ("a.txt", 6, "bad row"),
        ("a.txt", 7, "box outside"),
        ("a.txt", 8, "bad row"),
        ("bare.jpg", None, "no labels"),
        ("text.jpg", None, "unreadable image"),
        ("cut.png", None, "unreadable image"),
    ]


def test_all_real_train_labels_are_read(shared, tmp_path):
    with tarfile.open(shared / "visdrone/train-annotations.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    collector = Collector()
    for path in tmp_path.rglob("*.txt"):
        collector.add("train", path, (4000, 4000), path, _rows(path, 10, collector))
    counts = [len(each.boxes) for each in collector.finish(tmp_path, "", ()).samples]
    kinds = [each.kind for each in collector.problems]
    assert (len(counts), max(counts), kinds.count("zero-size box")) == (6471, 902, 3)
    assert set(kinds) == {"zero-size box", "duplicate box"}
    assert 343_205 - 1 - kinds.count("duplicate box") <= sum(counts) < 343_205


def test_the_real_auair_file_is_read(shared):
    for path in shared / "auair", shared / "auair/annotations.json":
        dataset, document = (
            load_dataset(path),
            json.loads((shared / "auair/annotations.json").read_text()),
        )
        box = document["annotations"][0]["bbox"][0]
        assert (dataset.format, len(dataset.samples), dataset.labels[0]) == ("AU-AIR", 80, "Human")
        assert dataset.samples[0].boxes[0].tolist() == [
            box["left"],
            box["top"],
            box["left"] + box["width"],
            box["top"] + box["height"],
        ]


@pytest.mark.parametrize(
    ("description", "images", "labels"),
    [
        (
            "path: /moved/away\ntrain: images/train\nval:\nnames:\n  0: no\n  1: boat\n",
            "images/train",
            "labels/train",
        ),
        (
            "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['no', 'boat']\n",
            "train/images",
            "train/labels",
        ),
        ("train: [list.txt]\nnames: [no, boat]\n", "images", "labels"),
    ],
)
def test_yolo_as_ultralytics_and_roboflow_write_it(tmp_path, description, images, labels):
    files = {
        "data.yaml": description,
        "list.txt": "./images/a.jpg\r\n\r\nimages\\b.jpg\nimages/c.jpg",
    }
    files |= dict.fromkeys(f"{images}/{name}.jpg" for name in "abc")
    files |= {
        f"{labels}/a.txt": "1 0.25 0.5 0.3 0.5\n",
        f"{labels}/b.txt": "1 0.1 0.25 0.4 0.3 0.2 0.75\n",
    }
    dataset = load_dataset(write(tmp_path, files))
    box, polygon, background = dataset.splits["train"]
    assert dataset.labels == ("no", "boat")
    np.testing.assert_allclose([box.boxes, polygon.boxes], [BOX, BOX], atol=1e-4)
    assert not len(background.boxes)


def coco(name, width=100, height=80):
    return json.dumps(
        {
            "categories": [
                {"id": 0, "name": "boats", "supercategory": "none"},
                {"id": 7, "name": "boat", "supercategory": "boats"},
            ],
            "images": [{"id": 3, "file_name": name, "width": width, "height": height}],
            "annotations": [
                {"id": 1, "image_id": 3, "category_id": 7, "bbox": [10, 20, 30, 40]},
                {"id": 2, "image_id": 3, "category_id": 7, "bbox": [50, 5, 20, 10], "iscrowd": 1},
            ],
        }
    )


@pytest.mark.parametrize(
    "files",
    [
        {
            "annotations/instances_train2017.json": coco("a.jpg"),
            "train2017/a.jpg": None,
            "annotations/instances_val2017.json": coco("a.jpg"),
            "val2017/a.jpg": None,
        },
        {
            "train/_annotations.coco.json": coco("a.jpg"),
            "train/a.jpg": None,
            "valid/_annotations.coco.json": coco("C:\\x\\a.jpg"),
            "valid/a.JPG": None,
        },
        {
            "Annotations/a.xml": VOC.format(name="old.jpg"),
            "JPEGImages/a.jpg": None,
            "Annotations/b.xml": VOC.format(name="b.jpg"),
            "JPEGImages/b.jpg": None,
            "SegmentationClass/a.png": None,
            "ImageSets/Main/train.txt": "a\n",
            "ImageSets/Main/val.txt": "b\r\n",
        },
        {
            "train/a.xml": VOC.format(name="a.jpg"),
            "train/a.jpg": None,
            "valid/a.xml": VOC.format(name="a.jpg"),
            "valid/a.jpg": None,
        },
    ],
)
def test_coco_and_voc_layouts(tmp_path, files):
    dataset = load_dataset(write(tmp_path / "boats", files))
    (train,), (val,) = dataset.splits["train"], dataset.splits["val"]
    assert (dataset.labels, dataset.problems) == (("boat",), [])
    assert (val.boxes.tolist(), val.ignored.tolist()) == (BOX, REGION)
    assert train.path != val.path
    assert train.path.suffix == ".jpg"


@pytest.mark.parametrize("format", ["coco", "yolo", "pascal_voc"])
def test_files_that_another_library_wrote(rendered_dataset, tmp_path, format):
    supervision = pytest.importorskip("supervision")
    original = load_dataset(rendered_dataset)
    samples = {str(each.path): each for each in original.splits["val"]}
    labels = {
        path: supervision.Detections(np.maximum(each.boxes.round(), 1), class_id=each.class_ids)
        for path, each in samples.items()
    }
    theirs = supervision.DetectionDataset(list(original.labels), list(samples), labels)
    images, folder = str(tmp_path / "images"), str(tmp_path / "labels")
    if format == "yolo":
        theirs.as_yolo(images, folder, str(tmp_path / "data.yaml"))
        with (tmp_path / "data.yaml").open("a") as description:
            description.write("train: images\n")
    else:
        getattr(theirs, f"as_{format}")(images, folder + ".json" * (format == "coco"))
    read = load_dataset(tmp_path)
    assert (len(read.samples), read.problems) == (24, [])
    for sample in read.samples:
        expected = labels[str(rendered_dataset / "val/images" / sample.path.name)]
        # That library counts a VOC box's far edge from 1 too, where the format includes it.
        np.testing.assert_allclose(sample.boxes, expected.xyxy, atol=1 if "voc" in format else 0.01)
        assert [read.labels[each] for each in sample.class_ids] == [
            original.labels[each] for each in expected.class_id
        ]


def test_turned_grey_and_alpha_images(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(
        tmp_path,
        {
            "images/grey.png": Image.new("L", (100, 80)),
            "images/alpha.png": Image.new("RGBA", (100, 80)),
        },
    )
    Image.new("RGB", (80, 100)).save(tmp_path / "images/turned.jpg", exif=exif)
    write(tmp_path, {f"annotations/{name}.txt": VISDRONE for name in ("grey", "alpha", "turned")})
    samples = load_dataset(tmp_path).samples
    assert (
        [(each.height, each.width, 3) for each in samples]
        == [read_image(each.path).shape for each in samples]
        == [(80, 100, 3)] * 3
    )


def test_labels_for_another_size_of_picture_are_not_used(tmp_path):
    with pytest.raises(UserError, match="100×80 upright, but its labels are for 80×100"):
        load_dataset(write(tmp_path, {"labels.json": coco("a.jpg", 80, 100), "a.jpg": None}))


@pytest.mark.parametrize("row", [",8,27,16,1,4,0,0", "6,,27,16,1,4,0,0", "6\t\t27\t16\t1\t4\t0"])
def test_an_empty_cell_does_not_shift_the_columns(row):
    with pytest.raises(ValueError, match="not a row of numbers"):
        split_numbers(row)


@pytest.mark.parametrize("seed", range(5))
def test_rows_of_numbers_survive_any_separator(seed):
    random = np.random.default_rng(seed)
    numbers = random.uniform(-9, 2000, 8).round(2).tolist()
    for separator, point in (
        (",", "."),
        (", ", "."),
        (" ", "."),
        ("\t", ","),
        (";", ","),
        (" ; ", "."),
    ):
        assert (
            split_numbers(separator.join(str(each).replace(".", point) for each in numbers))
            == numbers
        )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations/a.txt", VISDRONE),
        ("a.xml", VOC.format(name="a.jpg")),
        ("a.json", coco("a.jpg")),
        ("data.yaml", "train: images\nnames: {0: a, 1: b}\n"),
    ],
)
def test_garbled_files_give_a_message_or_sound_boxes(tmp_path, name, text):
    random, noticed = np.random.default_rng(0), 0
    write(tmp_path, {"images/a.jpg": None})
    for _ in range(200):
        letters = list(text)
        letters[random.integers(len(letters))] = random.choice(list('-9e,. "x[<:\n'))
        try:
            dataset = load_dataset(write(tmp_path, {name: "".join(letters)}))
        except UserError:
            noticed += 1
            continue
        noticed += bool(dataset.problems)
        assert all((each.boxes[:, 2:] > each.boxes[:, :2]).all() for each in dataset.samples)
    assert noticed > 30


@pytest.mark.parametrize("target", ["coco", "yolo", "visdrone"])
def test_conversion_keeps_every_box_and_leaves_its_input(cli, shared, tmp_path, target):
    original = load_dataset(shared / "auair")
    cli("data", "convert", shared / "auair", tmp_path / "out", "--to", target)
    converted = load_dataset(tmp_path / "out")
    assert (converted.labels, converted.problems, set(converted.splits)) == (
        original.labels,
        [],
        {"train", "val"},
    )
    by_name = {each.path.name: each for each in converted.samples}
    for sample in original.samples:
        inside = [
            np.clip(each.boxes, 0, (1920, 1080) * 2) for each in (by_name[sample.path.name], sample)
        ]
        np.testing.assert_allclose(*inside, atol=0.01)
        np.testing.assert_array_equal(by_name[sample.path.name].class_ids, sample.class_ids)
    assert (
        "already holds files"
        in cli("data", "convert", shared / "auair", tmp_path / "out", "--to", target, status=2).err
    )
    assert (
        "inside the dataset"
        in cli(
            "data", "convert", tmp_path / "out", tmp_path / "out/more", "--to", target, status=2
        ).err
    )


def test_pycocotools_reads_our_coco_with_regions_as_crowds(cli, tmp_path):
    source = write(tmp_path / "val", {"images/a.jpg": None, "annotations/a.txt": VISDRONE})
    cli("data", "convert", source, tmp_path / "out", "--to", "coco")
    written = COCO(tmp_path / "out/annotations/instances_val.json")
    assert [(each["bbox"], each["iscrowd"]) for each in written.anns.values()][:2] == [
        ([10, 20, 30, 40], 0),
        ([50, 5, 20, 10], 1),
    ]


def test_packed_shards_unpack_to_the_same_labels_at_a_smaller_size(cli, rendered_dataset, tmp_path):
    cli(
        "data",
        "pack",
        rendered_dataset,
        tmp_path / "shards",
        "--long-side",
        208,
        "--shard-mib",
        0.1,
    )
    shards = list((tmp_path / "shards").iterdir())
    assert len(shards) > 2
    for shard in shards:
        assert shard.stat().st_size <= 0.1 * 2**20
        with tarfile.open(shard) as archive:
            archive.extractall(tmp_path / "data", filter="data")
    packed, original = (load_dataset(each) for each in (tmp_path / "data", rendered_dataset))
    for small, large in zip(packed.samples, original.samples, strict=True):
        assert read_image(small.path).shape == (120, 208, 3)
        np.testing.assert_allclose(small.boxes * 2, large.boxes, atol=0.01)
