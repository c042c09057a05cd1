import re

import numpy as np
import pytest

from edge.errors import UserError
from edge.profile import SHIPPED_PROFILES, Profile, load_profile
from tests.support.parts import ROOT

CLEAN = "camera:\n  source: csi:1\n  fps: 60\nmavlink:\n  url: udpout:localhost:14550\n"


def load(tmp_path, text, flags=None):
    (tmp_path / "flight.yaml").write_bytes(text.encode())
    return load_profile(str(tmp_path / "flight.yaml"), flags or {})


@pytest.mark.parametrize("name", [each.stem for each in SHIPPED_PROFILES.glob("*.yaml")])
def test_shipped_profiles_load(name):
    assert load_profile(name, {}).mavlink.url


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("camera", "Camera"),
        CLEAN.replace("60", '"60"'),
        "---\n" + CLEAN + "\ndetector:\n",
    ],
)
def test_profiles_as_people_save_them(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


def test_flags_override_and_files_are_found_beside_the_profile(tmp_path):
    (tmp_path / "own.skyspot").touch()
    profile = load(
        tmp_path,
        CLEAN + "detector:\n  model: own.skyspot\n",
        {("camera", "source"): ("--source", "0")},
    )
    assert (profile.camera.source, profile.camera.fps, profile.detector.model) == (
        "0",
        60,
        str(tmp_path / "own.skyspot"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("fps", "fsp"), r"yaml:3: unknown key 'fsp'. Did you mean 'fps'"),
        (CLEAN.replace("mavlink", "mavlnk"), r"yaml:4: .*Did you mean 'mavlink'"),
        (CLEAN + "  fps: 3\n", "yaml:6: 'fps' belongs under 'camera:'"),
        (CLEAN + "  system_id: 255\n", "yaml:6: mavlink.system_id cannot be '255'"),
        (CLEAN + "camera:\n  fps: 1\n", "yaml:6: 'camera' is set twice"),
        (CLEAN.replace("  fps", "\tfps"), "yaml:3: not valid YAML"),
        ("camera: usb\n", "yaml:1: 'camera' must hold"),
        ("just words", "is not a profile"),
    ],
)
def test_mistakes_get_their_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


def test_the_log_folder_counts_from_the_profile_before_it_exists(tmp_path):
    assert load(tmp_path, "record:\n  folder: logs\n").record.folder == str(tmp_path / "logs")


@pytest.mark.parametrize(
    "path", sorted(SHIPPED_PROFILES.glob("*.yaml")), ids=lambda each: each.stem
)
def test_the_keys_that_shipped_profiles_offer_in_comments_load(tmp_path, path):
    offered = re.sub(r"(?m)^( *)# ( *[a-z_]+:( \S+)?( +#.*)?)$", r"\1\2", path.read_text())
    assert load(tmp_path, offered).camera.hfov


def test_garbled_profiles_never_crash(tmp_path):
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        letters = list(CLEAN)
        for place in random.integers(len(letters), size=3):
            letters[place] = random.choice(list(":-[]{}&*!?\n #'\0x"))
        try:
            load(tmp_path, "".join(letters))
        except UserError:
            refused += 1
    assert 200 < refused < 400


def test_the_docs_name_every_key():
    text = (ROOT / "docs/profiles.md").read_text("utf-8")
    keys = [key for section in Profile().model_dump().values() for key in section]
    assert [key for key in keys if f"`{key}`" not in text] == []
