"""Entry point of `python -m sitesynth`."""

from .headless.cli.main import run_cli

if __name__ == "__main__":
    run_cli()
