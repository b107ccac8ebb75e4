"""The inputs that the stages of a fit's round share. Each is loaded when a stage first needs it."""

from functools import cached_property
from pathlib import Path

from ....addon.core.config.loader import find_scene_file
from ....addon.core.site.site import Site
from ....common.errors import SitesynthError
from ....common.footage import Footage
from ..site_loader import LoadedSite
from ..teacher import Teacher, load_teacher
from .backgrounds import build_rotated_background_settings
from .config import FitConfig
from .layout import FitLayout
from .scene import load_training_site, load_user_site
from .teacher_inference import TeacherPredictionCache


class FitContext:
    """The sites, apart from `user_site`, exist only once the scene has been prepared."""

    def __init__(self, config: FitConfig, layout: FitLayout, footage: Footage) -> None:
        self.config = config
        self.layout = layout
        self.footage = footage
        self.teacher_cache = TeacherPredictionCache(layout.footage_directory)

    @property
    def scene_path(self) -> Path:
        return find_scene_file(self.config.scene or self.layout.scene_path)

    @cached_property
    def user_site(self) -> Site:
        """The site of `--scene`, with its own backgrounds."""
        return load_user_site(self.config).site

    @cached_property
    def upright_site(self) -> LoadedSite:
        """The training site with the backgrounds as the camera sees them."""
        return load_training_site(self.config, self.layout)

    @cached_property
    def training_site(self) -> LoadedSite:
        """The site to render, whose backgrounds are rotated if no teacher can clean them."""
        if rotated_settings := build_rotated_background_settings(self.layout.scene_directory):
            return load_training_site(self.config, self.layout, rotated_settings)
        return self.upright_site

    @property
    def site(self) -> Site:
        return self.training_site.site

    @cached_property
    def teacher(self) -> Teacher | None:
        if not self.config.has_teacher:
            return None
        try:
            return load_teacher(self.config.teacher, self.config.device, self.requested_categories)
        except SitesynthError as error:
            raise SitesynthError(f"--teacher {error}. To run without a teacher, use --teacher none") from error

    @property
    def requested_categories(self) -> list[str]:
        """The categories that the user chose, through `--category` or `--scene`."""
        return self.user_site.categories if self.config.scene else self.config.category.unique_names

    @property
    def teacher_categories(self) -> list[str]:
        """The site's categories that the teacher detects."""
        return [name for name in self.site.categories if self.teacher and name in self.teacher.categories]
