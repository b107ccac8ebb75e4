import pytest

from sitesynth.addon.core.model_import.name_matching import has_keyword


@pytest.mark.parametrize("name", ["tailLight", "Tail_Light.001", "TAILLIGHTS", "M_TailLight2"])
def test_has_keyword_matches_any_naming_style(name):
    assert has_keyword(name, "tail ?light")


@pytest.mark.parametrize("name", ["detaillight", "detail_light.001", "detaillights", "detaillight2"])
def test_has_keyword_requires_whole_words(name):
    assert not has_keyword(name, "tail ?light")
