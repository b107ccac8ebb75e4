"""Helpers shared by the tests."""
from .commands import OTHER_PYTHONS, run_cli as run  # noqa
from .files import ROOT, save_image as save  # noqa
from .scenes import IGNORED_AREA, SMALL_SCENE  # noqa
