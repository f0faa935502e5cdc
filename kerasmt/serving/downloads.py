"""Translated files, kept in memory until their owners have had time to fetch them."""

import asyncio
import secrets

from kerasmt.serving.parameters import File

KEPT_SECONDS = 600
KEPT_BYTES = 200_000_000
KEPT_FILES = 1000


class Downloads:
    """Files under names that nobody can guess. Past either limit, the oldest goes early."""

    def __init__(self) -> None:
        self._files: dict[str, File] = {}

    def keep(self, file: File) -> str:
        """Keep a file, and return the token that fetches it."""
        while self._files and not self._has_room(len(file.content)):
            del self._files[next(iter(self._files))]
        token = secrets.token_urlsafe()
        self._files[token] = file
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._files.pop, token, None)
        return token

    def get(self, token: str) -> File | None:
        """The file, if it is still kept."""
        return self._files.get(token)

    def _has_room(self, size: int) -> bool:
        kept = sum(len(file.content) for file in self._files.values())
        return len(self._files) < KEPT_FILES and kept + size <= KEPT_BYTES
