import pytest

from sitesynth.addon.core.autocalibration.category_selection import select_categories
from sitesynth.common.datasets.records import Detection


def build_row(category, count, left, size=(40, 40), score=0.9):
    return [Detection(0, category, (left + 200 * index, 100, *size), score) for index in range(count)]


@pytest.mark.parametrize(
    ("build_frame", "expected"),
    [
        (lambda offset: build_row("person", 3, offset) + build_row("car", 2, 3000), ["person"]),
        (lambda offset: build_row("car", 4, 3000), ["car"]),
        (lambda offset: build_row("car", 4, offset) + build_row("person", 3, 3000 + offset), ["car", "person"]),
        (lambda offset: build_row("car", 1, offset) + build_row("person", 5, 3000 + offset, score=0.2), ["car"]),
        (
            lambda offset: (
                build_row("car", 1, 3000 + offset)
                + build_row("person", 5, offset)
                + build_row("motorcycle", 5, offset + 20)
            ),
            ["motorcycle", "car"],
        ),
        (
            lambda offset: build_row("car", 12, offset) + build_row("bus", 1, 3000 + 5 * offset, (120, 90)),
            ["car", "bus"],
        ),
        (lambda offset: build_row("car", 12, offset) + build_row("bus", int(offset == 0), 3000, (120, 90)), ["car"]),
    ],
    ids=["people beside parked cars", "car park", "both", "uncertain people", "riders", "few buses", "one bus"],
)
def test_select_categories(build_frame, expected):
    assert select_categories([build_frame(25 * index) for index in range(6)]) == expected
