"""The `generate` pipeline: render a labelled dataset for a scene."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...addon.core.config.clips import ClipDuration, FrameRate
from ...addon.core.dataset.object_counts import format_object_counts
from ...addon.core.dataset.run import open_run
from ...addon.core.dataset.writer import MAX_FRAMES
from ...addon.core.simulation.clip import Clip
from ...addon.core.site.backgrounds.loader import is_still_image
from ...addon.core.site.site import Site
from ...common.cli import logger
from ...common.config import CaseInsensitive
from ...common.errors import SitesynthError
from ...common.run_directory import DATASET_MANIFEST_NAME
from ..workers.messages import GenerateJob, GenerateTask
from .defaults import DEFAULT_CLIP_DURATION_S, DEFAULT_FRAME_COUNT, DEFAULT_OUTPUT_ROOT
from .label_checks import check_object_sizes, check_usable_labels
from .options import AnyPath, CommandConfig, FrameSeed, RenderOptions, SceneOptions, omit_unset_options
from .render_session import TimeLimit, WorkerAllocation, allocate_workers, open_render_session
from .site_loader import LoadedSite, load_site, read_scene


class GenerateConfig(CommandConfig):
    """The configuration of `run_generate`. A setting that is None keeps the value in the scene file.

    Attributes:
        output_directory: A new directory, or that of a run to resume. Defaults to out/SCENE.
        frame_count: The number of frames over all shards.
        clip_count: The number of clips over all shards, instead of `frame_count`.
        clip_duration_s: The length of each clip.
        frame_rate: The frames per second of the clips.
        preset: The name of a randomization preset.
        quality: The number of samples per pixel, as a named level.
        write_depth: Write depth maps even if the scene file does not request them.
        time_limit: When to stop starting frames.
    """

    scene: SceneOptions
    output_directory: AnyPath = Field(default_factory=lambda fields: DEFAULT_OUTPUT_ROOT / fields["scene"].name)
    frame_count: Annotated[int, Field(ge=1, le=MAX_FRAMES, alias="frames")] = DEFAULT_FRAME_COUNT
    clip_count: Annotated[int | None, Field(ge=1, le=MAX_FRAMES, alias="clips")] = None
    clip_duration_s: Annotated[ClipDuration | None, Field(alias="duration")] = None
    frame_rate: Annotated[FrameRate | None, Field(alias="fps")] = None
    seed: FrameSeed = 0
    preset: str | None = None
    quality: CaseInsensitive[Literal["draft", "default", "high"]] | None = None
    image_format: Annotated[CaseInsensitive[Literal["jpg", "png"]] | None, Field(alias="images")] = None
    write_depth: Annotated[bool, Field(alias="depth")] = False
    time_limit: TimeLimit | None = None
    render: RenderOptions = RenderOptions()

    def build_scene_settings(self) -> dict[str, Any]:
        """Return the options that change the scene, as a table in the form of the scene file."""
        output = omit_unset_options({"quality": self.quality, "images": self.image_format, "depth": self.write_depth})
        output |= omit_unset_options({"duration": self.clip_duration_s, "fps": self.frame_rate})
        settings: dict[str, Any] = {"output": output}
        if self.preset:
            settings["randomize"] = {"preset": self.preset}
        return settings

    @model_validator(mode="after")
    def _check_clip_options(self) -> Self:
        if self.clip_count and "frame_count" in self.model_fields_set:
            raise ValueError("--frames cannot be used with --clips, whose frames follow from --duration and --fps")
        if not self.clip_count and (self.clip_duration_s or self.frame_rate):
            raise ValueError("--duration and --fps require --clips")
        return self


@dataclass(frozen=True)
class GenerateResult:
    """The counts cover the whole directory, including the frames of earlier runs and other shards."""

    output_directory: Path
    frame_count: int
    object_counts: Counter[str]
    """The objects that are not ignored, by category."""


def run_generate(config: GenerateConfig) -> GenerateResult:
    """Load the scene, render the frames that the output directory lacks, and write its COCO files and previews.

    Raises:
        SitesynthError: If the scene is invalid, or has labelled objects but gives no usable label.
    """
    settings = config.build_scene_settings()
    if config.clip_count and read_scene(config.scene, settings).output.clip_duration_s is None:
        settings["output"]["duration"] = DEFAULT_CLIP_DURATION_S
    loaded_site = load_site(config.scene, config.render.blender, settings)
    log_scene_warnings(loaded_site.site)
    if loaded_site.site.scene.output.clip_duration_s is not None:
        config = _prepare_clips(loaded_site.site, config)
    check_object_sizes(loaded_site.site, config.seed, config.frame_count)
    result = render_dataset(loaded_site, config)
    if not config.render.is_sharded:  # the other shards may have the labels
        check_usable_labels(result.output_directory, loaded_site.site, config.seed)
    if config.clip_count:
        logger.info("For videos, run: sitesynth export %s --format mp4 --out DIR", result.output_directory)
    return result


def _prepare_clips(site: Site, config: GenerateConfig) -> GenerateConfig:
    """Check the clips before anything is written, and return `config` with their number of frames."""
    if site.scene.conflicts:
        Clip(site, config.seed, 0)  # raises if a conflict cannot take place
    if not config.clip_count:
        return config
    frame_count = config.clip_count * site.scene.output.frames_per_clip
    if frame_count > MAX_FRAMES:
        raise SitesynthError(f"the clips may have at most {MAX_FRAMES:,} frames in total, got {frame_count:,}")
    return config.model_copy(update={"frame_count": frame_count})


def render_dataset(loaded_site: LoadedSite, config: GenerateConfig) -> GenerateResult:
    """Do the work of `run_generate` for a site that is loaded already. The scene settings in `config` are not used."""
    site = loaded_site.site
    root = config.output_directory.absolute()
    frame_indices = config.render.select_frame_indices(config.frame_count)
    width, height = site.camera.size
    allocation = allocate_workers(config.render, len(frame_indices), width * height)
    job = _build_job(loaded_site, config, allocation, len(frame_indices))

    with open_render_session(job, config.render, allocation.worker_count) as session:
        # Only a new run records versions. Its workers start first, so that their failure leaves no directory behind.
        versions = {} if (root / DATASET_MANIFEST_NAME).exists() else session.query_versions()
        with open_run(root, site, config.seed, config.render.shard_name, versions) as run:
            missing_indices = run.prepare_frames(frame_indices)
            tasks = (
                GenerateTask(
                    output_directory=root,
                    temporary_directory=run.dataset.temporary_directory,
                    frame_index=frame_index,
                    background_count=run.background_count,
                )
                for frame_index in missing_indices
            )
            session.render_frames(tasks, len(missing_indices), len(frame_indices), config.time_limit)
            summary = run.finalize(expected_frames=range(config.frame_count) if config.render.is_sharded else ())

    result = GenerateResult(config.output_directory, summary.frame_count, summary.object_counts)
    _log_result(result)
    return result


def log_scene_warnings(site: Site) -> None:
    """Log the properties of a valid scene that are likely to be unintended."""
    scene = site.scene
    if not scene.populations and not scene.objects:
        logger.warning("The scene has no [[populations]] or [[objects]], so its frames will have no annotations.")
    if not scene.backgrounds:
        logger.warning("The scene has no background, so a procedural one is used. Set a real one with --background.")
    if scene.ignore:
        return
    for background in filter(is_still_image, scene.backgrounds):
        if not any(removal.applies_to(background.path) for removal in scene.remove):
            logger.info(
                "%s is used unchanged; inpaint any real car or person with --remove MASK.", background.path.name
            )


def _build_job(
    loaded_site: LoadedSite, config: GenerateConfig, allocation: WorkerAllocation, frame_count: int
) -> GenerateJob:
    site = loaded_site.site
    sample_count = frame_count // site.scene.output.frames_per_clip
    return GenerateJob(
        scene=site.scene,
        imported_models=loaded_site.imported_models,
        hdri_cache_paths=tuple(hdri.cache_path for hdri in site.hdris),
        seed=config.seed,
        device=config.render.device,
        thread_count=allocation.thread_count,
        # In a run this long, each worker is likely to need every model.
        preload_models=sample_count >= allocation.worker_count * len(site.all_models),
    )


def _log_result(result: GenerateResult) -> None:
    logger.info(
        "%s contains %d frames with %s.",
        result.output_directory,
        result.frame_count,
        format_object_counts(result.object_counts),
    )
    if result.frame_count:
        logger.info("Contact sheet: %s", result.output_directory / "sheet.jpg")
