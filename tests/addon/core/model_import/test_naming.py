from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from sitesynth.addon.core.model_import.naming import NameRegistry, list_pose_names

FILE_STEMS = st.sampled_from(["a", "A", "a-2", "a-obj", "reserved", " "])


@given(st.lists(st.tuples(FILE_STEMS, st.integers(1, 3))))
def test_generate_name_gives_unique_names_to_all_poses(stems_and_pose_counts):
    registry = NameRegistry(["reserved"])
    names = ["reserved"]
    for stem, pose_count in stems_and_pose_counts:
        names += list_pose_names(registry.generate_name(Path(f"{stem}.obj"), pose_count), pose_count)
    assert len(set(names)) == len(names)
