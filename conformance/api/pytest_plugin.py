"""The pytest options of `opconform.suite`. It imports nothing, so it costs other projects nothing."""

from pathlib import Path
from typing import Any

rootdirs: list[Path] = []  # of the sessions that are running; `suite` is called during collection, with no config


def pytest_addoption(parser: Any) -> None:
    add = parser.getgroup("opconform").addoption
    add("--opconform-seed", type=int, metavar="N", help="the seed of opconform's cases")
    add("--opconform-examples", type=int, metavar="N", help="cases for each op and dtype")
    add("--opconform-strict", action="store_true", default=None, help="ignore known divergences")


def pytest_configure(config: Any) -> None:
    rootdirs.append(config.rootpath)
    config.add_cleanup(rootdirs.pop)
