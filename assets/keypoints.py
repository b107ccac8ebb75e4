"""The 17 COCO person keypoints."""

KEYPOINT_NAMES = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
KEYPOINT_DEPTHS_M = (0.035, *(depth for depth in (0.03, 0.045, 0.14, 0.1, 0.07, 0.19, 0.13, 0.1) for _ in range(2)))
"""The maximum thickness of an adult's body and clothing that covers each keypoint, on its visible side."""
# fmt: off
KEYPOINT_SKELETON = (
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
)
# fmt: on
"""The edges of the skeleton, as pairs of 1-based keypoint indices."""
