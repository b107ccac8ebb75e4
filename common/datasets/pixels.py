"""Reading of the pixels that an image record refers to."""

from ..arrays import RgbImage
from ..images import check_image_size, get_image_size, read_image
from ..video import open_video
from .records import ImageRecord


def read_record_image(record: ImageRecord) -> RgbImage:
    """Read the image or video frame as (H, W, 3) uint8 RGB. Raise SitesynthError unless it has `record.size`."""
    if record.frame_index is None:
        image = read_image(record.path)
    else:
        video = open_video(record.path)
        # Other tools annotate anamorphic video at its stored size, without scaling it to the display aspect ratio.
        size = video.stored_size if record.size == video.stored_size else video.size
        image = video.read_frame(record.frame_index, size).image
    check_image_size(get_image_size(image), record.size, record.path)
    return image
