"""Import directions, packaging and start-up rules of the source tree."""

import ast
import graphlib
import sys
import tomllib
from collections import defaultdict

import pytest
from support.commands import run_cli
from support.files import ROOT

import sitesynth

TOP_LEVEL_PACKAGES = ("adaptation", "addon", "assets", "common", "evaluation", "headless", "tracking")
SOURCE_PATHS = sorted(path for package in TOP_LEVEL_PACKAGES for path in (ROOT / package).rglob("*.py"))

# A package may import only from earlier layers. Packages in one layer may not import each other.
LAYERS = (
    ("common",),
    ("assets",),
    ("addon.core.geometry",),
    ("addon.core.calibration", "addon.core.model_import"),
    ("addon.core.config",),
    ("addon.core.scene", "addon.core.site"),
    ("addon.core.randomization",),
    ("addon.core.rendering", "addon.core.simulation"),
    ("addon.core.dataset",),
    ("addon.core.insertion", "addon.core.autocalibration", "addon.core.lifting", "addon.core.editor"),
    ("addon.blender",),
    ("addon.ui",),
    ("headless.bootstrap",),
    ("headless.workers", "evaluation", "adaptation", "tracking"),
    ("headless.pipelines",),
    ("headless.cli",),
)
LAYER_INDICES = {package: index for index, packages in enumerate(LAYERS) for package in packages}
TRAINING_PACKAGES = ("common.training", "evaluation", "adaptation")
BLENDER_PACKAGES = ("addon.blender", "addon.ui", "headless.workers", "headless.cli")


def get_module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def is_in_package(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def find_layer_package(module):
    return next((package for package in LAYER_INDICES if is_in_package(module, package)), None)


def iter_imports(path):
    """Yield (dotted name, is_relative) for each import in `path`. Relative imports are resolved under `sitesynth`."""
    package_parts = ("sitesynth", *path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_parts = list(package_parts[: len(package_parts) + 1 - node.level]) if node.level else []
            if node.module:
                base_parts.append(node.module)
            yield from ((".".join([*base_parts, alias.name]), node.level > 0) for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """(importing module, imported name, is_relative) for the whole source tree."""
    return [(get_module_name(path), *entry) for path in SOURCE_PATHS for entry in iter_imports(path)]


@pytest.fixture(scope="module")
def internal_imports(imports):
    return [(module, name.removeprefix("sitesynth.")) for module, name, _ in imports if name.startswith("sitesynth.")]


def test_every_module_belongs_to_a_layer():
    modules = [get_module_name(path) for path in SOURCE_PATHS if path.name != "__init__.py"]
    assert [module for module in modules if not find_layer_package(module)] == ["headless.generate"]


def test_imports_point_to_earlier_layers(internal_imports):
    violations = []
    for module, name in internal_imports:
        source, target = find_layer_package(module), find_layer_package(name)
        if source and target and source != target and LAYER_INDICES[target] >= LAYER_INDICES[source]:
            violations.append((module, name))
    assert violations == []


def test_sibling_packages_have_no_import_cycle(internal_imports):
    dependencies = defaultdict(set)
    for module, name in internal_imports:
        source_parts, target_parts = module.split("."), name.split(".")
        for depth, (source_part, target_part) in enumerate(zip(source_parts, target_parts, strict=False), 1):
            if source_part != target_part:
                dependencies[tuple(source_parts[:depth])].add(tuple(target_parts[:depth]))
                break
    assert list(graphlib.TopologicalSorter(dependencies).static_order())


def test_evaluation_and_adaptation_import_only_common(internal_imports):
    for package in ("evaluation", "adaptation"):
        names = {name for module, name in internal_imports if is_in_package(module, package)}
        assert {name for name in names if not is_in_package(name, package, "common", "__version__")} == set()


def test_tracking_imports_only_common_and_the_core(internal_imports):
    names = {name for module, name in internal_imports if is_in_package(module, "tracking")}
    assert {name for name in names if not is_in_package(name, "tracking", "common", "assets", "addon.core")} == set()


def test_extension_code_uses_relative_imports(imports):
    # Blender imports the extension under another package name.
    modules = {module for module, name, is_relative in imports if is_in_package(name, "sitesynth") and not is_relative}
    assert {module for module in modules if not is_in_package(module, "evaluation", "adaptation")} == set()


@pytest.mark.parametrize(
    ("library", "allowed_packages"),
    [
        ("torch", (*TRAINING_PACKAGES, "headless.pipelines")),
        ("bpy", BLENDER_PACKAGES),
        ("mathutils", BLENDER_PACKAGES),
        ("av", ("common.video", "common.video_index", "common.video_stream", "common.stream_receiver")),
        ("argparse", ("common.arguments", "headless.cli", "evaluation", "adaptation")),
        ("pickle", ()),
    ],
)
def test_library_is_imported_only_by_allowed_packages(imports, library, allowed_packages):
    modules = {module for module, name, _ in imports if is_in_package(name, library)}
    assert {module for module in modules if not is_in_package(module, *allowed_packages)} == set()


@pytest.mark.parametrize("call", ["torch.load(", "cv2.VideoCapture(", "cv2.VideoWriter(", "cv2.imread("])
def test_source_does_not_bypass_the_common_readers(call):
    assert [path for path in SOURCE_PATHS if call in path.read_text(encoding="utf-8")] == []


def test_commands_load_without_the_training_libraries():
    blocked_modules = dict.fromkeys(f"sitesynth.{package}" for package in (*TRAINING_PACKAGES, "tracking"))
    code = (
        f"import sys; sys.modules.update({blocked_modules}); "
        "import sitesynth.api, sitesynth.headless.cli.main, sitesynth.headless.pipelines.setup; "
        "import sitesynth.headless.workers.worker_main; print('torch' in sys.modules)"
    )
    assert run_cli("-P", "-c", code, program=[sys.executable]).stdout == "False\n"


def test_cli_imports_only_the_standard_library():
    code = (
        "import sys, sitesynth.headless.cli.main; print(sorted({'numpy', 'cv2', 'bpy', 'pydantic'} & set(sys.modules)))"
    )
    assert run_cli("-P", "-c", code, program=[sys.executable]).stdout == "[]\n"


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {".".join(("sitesynth", *path.relative_to(ROOT).parent.parts)) for path in SOURCE_PATHS}
    assert set(pyproject["tool"]["setuptools"]["packages"]) == {"sitesynth", *packages}


def test_extension_manifest_has_the_package_version():
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    assert manifest["version"] == sitesynth.__version__
