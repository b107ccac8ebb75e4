import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import ROOT
from support.scenes import SMALL_SCENE

from sitesynth.addon.core.config import randomization, schema
from sitesynth.addon.core.config.loader import build_scene_config, list_builtin_scenes, read_scene_config
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.site import Site
from sitesynth.common.config import ConfigModel, parse_override
from sitesynth.common.errors import SitesynthError


@pytest.fixture
def read_scene(tmp_path):
    def write_and_read_scene(text, *overrides, encoding="utf-8"):
        (tmp_path / "scene.toml").write_bytes(text.encode(encoding))
        return read_scene_config(tmp_path / "scene.toml", map(parse_override, overrides))

    return write_and_read_scene


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tilt", "titl", "camera: unknown key 'titl'; the nearest is 'tilt'"),
        ("[[regions]]", "[[region]]", "unknown key 'region'; the nearest is 'regions'"),
        ("height = 1.2", "heigth = 1.2", "layout.walls.1: unknown key 'heigth'; the nearest is 'height'"),
        ('category = "car"', 'category = "Clutter"', "populations.1.category: 'clutter' is reserved"),
        ("count = [2, 5]", "count = [5, 2]", "populations.1.count: a range must be [min, max]"),
        ("count = [2, 5]", "count = 100000", "less than or equal to 2000"),
        ("focal = 200", "focal = nan", "camera.focal.1: should be a finite number"),
        ("focal = 200", "", "camera.focal: missing"),
        (
            "height = 8",
            "height = 8,5",
            "not valid TOML: Expected newline or end of document after a statement (at line 7",
        ),
        ("height = 8", "height = 8\nposition = [0, 0, 8]", "exactly one of height, position, tvec"),
        ("size = [192, 108]", "size = [16000, 9000]", "at most the pixels of 7680x4320"),
        ("format = 1", "format = 2", "upgrade sitesynth"),
        ("format = 1", "", "begin the file with: format = 1"),
        ("format = 1", "format = 1\nrandomize.preset = 'ful'", "unknown preset 'ful'; the nearest is 'full'"),
        ("format = 1", "format = 1\nbackgrounds.path = 'gone.jpg'", "gone.jpg: no such file"),
    ],
)
def test_read_scene_config_error_names_file_key_and_cause(read_scene, old, new, message):
    with pytest.raises(SitesynthError) as raised:
        read_scene(SMALL_SCENE.replace(old, new))
    assert "scene.toml: " in str(raised.value)
    assert message in str(raised.value)


def test_read_scene_config_accepts_bom_crlf_and_any_letter_case(read_scene):
    expected = read_scene(SMALL_SCENE)
    assert read_scene(SMALL_SCENE.replace("\n", "\r\n"), encoding="utf-8-sig") == expected
    assert read_scene(SMALL_SCENE.upper()) == expected
    assert (
        read_scene(SMALL_SCENE.replace("[[layout.walls]]", "[layout.walls]").replace("= 200", "= [200.0, 200]"))
        == expected
    )
    with pytest.raises(SitesynthError, match="save it as UTF-8"):
        read_scene(SMALL_SCENE, encoding="utf-16")


def test_read_scene_config_resolves_paths_relative_to_the_file(read_scene, tmp_path, monkeypatch):
    (tmp_path / "views").mkdir()
    (tmp_path / "views" / "a.png").touch()
    monkeypatch.chdir(ROOT)
    for path in ("views/a.png", "views\\a.png"):
        assert (
            read_scene(f"{SMALL_SCENE}[[backgrounds]]\npath = '{path}'").backgrounds[0].path == tmp_path / "views/a.png"
        )


def test_read_scene_config_applies_overrides_after_the_file(read_scene):
    text = SMALL_SCENE + "[randomize]\npreset = 'full'\ntextures = false\n[randomize.lights]\ncount = 2"
    scene = read_scene(text, "populations.2.count=7", "output.quality=High", "randomize.camera=true")
    assert [population.count for population in scene.populations] == [(2, 5), (7, 7)]
    assert scene.output.quality == "high"
    assert scene.randomize.camera.enabled
    assert not scene.randomize.textures.enabled
    assert not scene.randomize.sensor.enabled
    ablated = read_scene(text, "randomize.preset=no-lights").randomize
    assert ablated.textures.enabled
    assert not ablated.lights.enabled
    assert ablated.lights.count == (2, 2)
    with pytest.raises(SitesynthError, match="no entry 3 in a list of 2"):
        read_scene(text, "populations.3.count=1")


def test_read_scene_config_accepts_field_names_for_aliased_keys(read_scene):
    text = SMALL_SCENE + "[output]\nval_share = 0.1\n"
    scene = read_scene(text, "output.val_fraction=0.3", "light.match_background=false")
    assert scene.output.val_fraction == 0.3
    assert not scene.light.match_background
    assert scene.model_dump()["output"]["val_share"] == 0.3


def test_scene_config_round_trips_through_model_dump():
    scene = read_scene_config("virat2")
    assert build_scene_config([scene.model_dump(mode="json", exclude_none=True)]) == scene


def test_read_scene_config_lists_builtin_scenes_for_an_unknown_name():
    with pytest.raises(SitesynthError, match=r"the nearest is 'virat\d'.*detrac-night"):
        read_scene_config("virat")


@pytest.mark.parametrize("scene", [*list_builtin_scenes(), *(ROOT / "docs" / "examples").glob("*.toml")], ids=str)
def test_shipped_scene_places_all_requested_cars(scene):
    site = Site(read_scene_config(scene))
    car_counts = [sample_frame_spec(site, 0, index).placement_counts[0] for index in range(10)]
    assert sum(count.placed for count in car_counts) == sum(count.asked for count in car_counts) > 0
    assert not site.scene.backgrounds


def iter_key_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from iter_key_paths(value[key], (*path, key))


NUMBERS = st.sampled_from([0, 1, -1, 0.5, 1e-9, 90, 1e4, -1e4, 1e30, float("inf")])
ARBITRARY_VALUES = st.recursive(
    NUMBERS | st.sampled_from(["", "car", "lane", True, {}]), lambda inner: st.lists(inner, max_size=4)
)


@pytest.mark.parametrize("name", ["virat2", "detrac-street"])
@given(data=st.data())
def test_arbitrary_value_gives_a_scene_or_a_sitesynth_error(name, data):
    table = tomllib.loads(list_builtin_scenes()[name].read_text())
    *parents, last = data.draw(st.sampled_from(list(iter_key_paths(table))[1:]))
    container = table
    for key in parents:
        container = container[key]
    container[last] = data.draw(ARBITRARY_VALUES)
    try:
        frame_spec = sample_frame_spec(Site(build_scene_config([table])), 0, 0)
    except SitesynthError as error:
        assert str(error)
    else:
        assert all(count.placed <= count.asked for count in frame_spec.placement_counts)


MANUAL_PAGES = "scene-file.md", "randomization.md", "light.md", "calibration.md", "importing.md", "clips.md"


def test_manual_documents_every_key_and_has_a_valid_example(tmp_path):
    manual = "".join(next((ROOT / "docs").rglob(name)).read_text() for name in MANUAL_PAGES)
    classes = [
        value for module in (schema, randomization) for value in vars(module).values() if isinstance(value, type)
    ]
    keys = {key for model in classes if issubclass(model, ConfigModel) for key in model.get_keys()}
    assert {key for key in keys if not re.search(rf"[`\[.]{key}[`\]. ]", manual)} == set()
    (tmp_path / "footage.mp4").touch()
    example = tomllib.loads(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert sample_frame_spec(Site(build_scene_config([example], tmp_path)), 0, 0).instances


def test_read_scene_config_reads_file_name_that_starts_with_tilde(tmp_path):
    (tmp_path / "~gate.jpg").touch()
    (tmp_path / "scene.toml").write_text(f'{SMALL_SCENE}\n[[backgrounds]]\npath = "~gate.jpg"\n')
    assert read_scene_config(tmp_path / "scene.toml").backgrounds[0].path == tmp_path / "~gate.jpg"


@pytest.mark.parametrize("path", [r"C:\Users\me\gate.jpg", r"D:\site\gate.jpg", r"frames\new.jpg"])
def test_read_scene_config_explains_backslashes_in_double_quotes(tmp_path, path):
    (tmp_path / "scene.toml").write_text(f'{SMALL_SCENE}\n[[backgrounds]]\npath = "{path}"\n')
    with pytest.raises(SitesynthError, match="write a Windows path in single quotes"):
        read_scene_config(tmp_path / "scene.toml")
