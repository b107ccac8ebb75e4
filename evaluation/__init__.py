"""Training, inference, scoring and export of detectors. It depends only on `common`, and does not need Blender."""

if __name__ == "evaluation":  # `python -m evaluation.train` in a checkout
    from common.checkout import load_package  # type: ignore[import-not-found]

    load_package()
