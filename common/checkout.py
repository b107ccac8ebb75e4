"""Import a source checkout as the `sitesynth` package. Imports only the standard library.

In a checkout, `python -m evaluation.train` makes `evaluation` a top-level package, from which `..common` cannot be
imported. Its `__init__.py` therefore calls `load_package`, and its entry scripts use absolute `sitesynth.` imports.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

PACKAGE_NAME = "sitesynth"


def load_package() -> ModuleType:
    """Import the root of this checkout as `sitesynth`, whatever its directory name, unless that is imported already."""
    if PACKAGE_NAME not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE_NAME, Path(__file__).resolve().parents[1] / "__init__.py")
        assert spec is not None and spec.loader is not None
        sys.modules[PACKAGE_NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE_NAME])
    return sys.modules[PACKAGE_NAME]
