from sitesynth.addon.core.model_import.files import DependencyResolver


def test_resolve_uses_only_file_name_of_url(tmp_path):
    (tmp_path / "skin.png").touch()
    resolver = DependencyResolver(tmp_path / "car.gltf")
    assert resolver.resolve("model://car/Skin.png") == tmp_path / "skin.png"
    assert resolver.resolve("model://car/other.png") is None
