"""Install a conda-forge package without conda: install_conda_package.py DIRECTORY SPEC [--no-deps]."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_package(directory: str, specification: str, *, has_dependencies: bool) -> None:
    packages = await solve(["conda-forge"], [specification], virtual_packages=VirtualPackage.detect())
    if not has_dependencies:
        packages = [package for package in packages if package.name.normalized == specification.split()[0]]
    await install(packages, directory, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_package(sys.argv[1], sys.argv[2], has_dependencies="--no-deps" not in sys.argv))
