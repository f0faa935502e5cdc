"""Where a published model came from, with all that it takes to write it back in its own format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

NEW = -1
"""The published id of a token that the published model does not have."""

_PREFIX, _IDS = "original.", "original-ids.json"


@dataclass(frozen=True)
class Origin:
    """It lies beside the tokenizers, so that a run needs neither the hub nor the cache again."""

    name: str
    """`hf://OWNER/NAME`, or a folder."""
    revision: str | None
    """The commit on the hub."""
    licence: str | None
    """As the model card gives it."""
    family: str
    files: Mapping[str, bytes] = field(repr=False)
    """The model's own settings and tokenizer files, unchanged, by name."""
    source_ids: Sequence[int] = field(repr=False)
    """The published id of each of our ids. Those of pieces that were added later lie beyond."""
    target_ids: Sequence[int] = field(repr=False)

    def __str__(self) -> str:
        revision = f"revision {self.revision[:12]}, " if self.revision else ""
        return f"{self.name} ({revision}licence {self.licence or 'not stated'})"

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the files, and return the description that `load` takes."""
        for name, content in self.files.items():
            (folder / (_PREFIX + name)).write_bytes(content)
        (folder / _IDS).write_text(json.dumps([list(self.source_ids), list(self.target_ids)]))
        facts = {name: getattr(self, name) for name in ("name", "revision", "licence", "family")}
        return facts | {"files": list(self.files)}

    @classmethod
    def load(cls, folder: Path, description: Mapping[str, Any]) -> Self:
        """Read what `save` wrote."""
        files = {name: (folder / (_PREFIX + name)).read_bytes() for name in description["files"]}
        source_ids, target_ids = json.loads((folder / _IDS).read_bytes())
        return cls(**{**description, "files": files}, source_ids=source_ids, target_ids=target_ids)
