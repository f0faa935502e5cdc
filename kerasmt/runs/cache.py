"""Where kerasmt keeps what it can make or fetch again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`KERASMT_CACHE`, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("KERASMT_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("kerasmt")
