"""Imports every module of the packages named, but for those that belong to an extra."""

import sys
from importlib import import_module
from pkgutil import walk_packages

PASSED_OVER = ("cli.__main__", "cli.local.smollm")

if __name__ == "__main__":
    for package in sys.argv[1:]:
        for module in walk_packages(import_module(package).__path__, f"{package}."):
            if module.name not in PASSED_OVER:
                import_module(module.name)
