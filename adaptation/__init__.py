"""Synthetic-to-real appearance adaptation with a masked multi-discriminator CycleGAN."""

if __name__ == "adaptation":  # `python -m adaptation.train` in a checkout
    from common.checkout import load_package  # type: ignore[import-not-found]

    load_package()
