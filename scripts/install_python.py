"""Install a Python interpreter from conda-forge. `dev.py` runs this in a temporary environment that has py-rattler.

python scripts/install_python.py VERSION PREFIX
"""

import asyncio
import sys

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError


async def install_python(version: str, prefix: str) -> None:
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [f"python={version}"], virtual_packages=virtual_packages)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


def main() -> None:
    version, prefix = sys.argv[1:]
    try:
        asyncio.run(install_python(version, prefix))
    except (GatewayError, InstallerError, SolverError) as error:
        sys.exit(f"cannot install Python {version} from conda-forge: {error}\nInstall it, or set SITESYNTH_PYTHON.")


if __name__ == "__main__":
    main()
