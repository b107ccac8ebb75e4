import shutil
import sys

from support.commands import run_cli
from support.files import ROOT

PACKAGE_SOURCE = """
from common.checkout import load_package
load_package()
"""
SCRIPT_SOURCE = """
from sitesynth.common import cli, errors, files
print(cli.__file__)
"""


def test_load_package_imports_renamed_checkout_without_third_party_libraries(tmp_path):
    checkout = tmp_path / "renamed checkout-1.0"
    shutil.copytree(ROOT / "common", checkout / "common")
    shutil.copy(ROOT / "__init__.py", checkout)
    (checkout / "tool").mkdir()
    (checkout / "tool" / "__init__.py").write_text(PACKAGE_SOURCE)
    (checkout / "tool" / "script.py").write_text(SCRIPT_SOURCE)

    # -S hides site-packages, and -E ignores PYTHONPATH.
    result = run_cli("-S", "-E", "-m", "tool.script", program=[sys.executable], cwd=checkout)

    assert result.stdout.strip() == str((checkout / "common" / "cli.py").resolve())
