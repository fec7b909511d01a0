"""The pip route, with ROS 2 from wheels. colcon uses CMakeLists.txt and never runs this file."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from importlib.util import find_spec
from pathlib import Path

from setuptools import Distribution, setup

from distutils.command.install_data import install_data  # isort: skip (setuptools provides it)

AMENT = find_spec("ament_package")


def check_toolchain() -> None:
    missing = [tool for tool in ("cc", "c++", "make") if shutil.which(tool) is None]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("Python.h")
    if missing:
        sys.exit(
            f"Building the ROS messages needs {', '.join(missing)}. "
            "On Debian or Ubuntu: sudo apt install build-essential python3-dev"
        )


class InstallInterfaces(install_data):
    """Builds the messages into the same prefix as the data files."""

    def run(self) -> None:
        if AMENT is not None:
            check_toolchain()
            with ThreadPoolExecutor() as pool:
                list(pool.map(self.build, ["interfaces", "cmake/tf2_msgs"]))
        super().run()

    def build(self, package: str) -> None:
        ros = str(Path(AMENT.origin).parents[4])  # <prefix>/lib/pythonX.Y/site-packages/...
        environment = dict(os.environ, AMENT_PREFIX_PATH=ros, CMAKE_PREFIX_PATH=ros)
        with tempfile.TemporaryDirectory() as build:
            configure = [
                *("-S", package, "-B", build, "-DCMAKE_BUILD_TYPE=Release"),
                f"-DPython3_EXECUTABLE={sys.executable}",
                f"-DCMAKE_PROJECT_INCLUDE={Path('cmake/wheel_fixups.cmake').resolve()}",
                f"-DCMAKE_INSTALL_PREFIX={Path(self.install_dir).resolve()}",
            ]
            for arguments in configure, ["--build", build, "--target", "install", "-j1"]:
                subprocess.run(["cmake", *arguments], env=environment, check=True)


class WithInterfaces(Distribution):
    def has_ext_modules(self) -> bool:
        return AMENT is not None

    def has_data(self) -> bool:  # setuptools asks this before installing data in `pip install -e`
        return True


setup(
    distclass=WithInterfaces,
    cmdclass={"install_data": InstallInterfaces},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/mvloma_ros"]),
        ("share/mvloma_msgs/msg", glob("interfaces/msg/*.msg")),
        ("share/mvloma_ros", ["package.xml"]),
        ("share/mvloma_ros/launch", glob("launch/*.py")),
        ("share/mvloma_ros/config", glob("config/*")),
        ("lib/mvloma_ros", ["scripts/star_matcher", "scripts/tracker", "scripts/loop_closure"]),
    ],
)
