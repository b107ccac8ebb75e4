"""Run sitesynth in the Blender application, without installing it:

    blender -b -P headless/generate.py -- --scene virat1

The arguments are those of `sitesynth generate`, unless the first is the name of another command. Without --scene, the
scene is read from the open .blend file. This script is also the entry point of background processes.
"""

import importlib
import runpy
import sys
import traceback
from pathlib import Path
from types import ModuleType

# This checkout is not on the module search path. It is loaded at import time, because the data loader's worker
# processes import this script, and then unpickle classes of the package.
runpy.run_path(str(Path(__file__).resolve().parents[1] / "common" / "checkout.py"))["load_package"]()


def _import_module(name: str) -> ModuleType:
    return importlib.import_module(f"sitesynth.headless.{name}")


def main() -> int:
    arguments = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if arguments == ["worker"]:
        return _import_module("workers.worker_main").main()
    if arguments[:1] == ["viewport-server"]:
        return _import_module("cli.viewport_server").main(Path(arguments[1]))
    return _import_module("cli.blender_script").main(arguments)


if __name__ == "__main__":
    try:
        exit_status = main()
    except Exception:  # Blender would print the traceback and exit with status 0
        traceback.print_exc()
        exit_status = 1
    sys.exit(exit_status)
