"""An sdist would keep a link as a link, which points at nothing outside the repository."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FollowLinks(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        files = build_data["force_include"]
        for name in ("LICENSE", "src/replisome/replisome.capnp"):
            link = Path(self.root, name)
            files.pop(str(link), None)
            files[str(link.resolve())] = name
