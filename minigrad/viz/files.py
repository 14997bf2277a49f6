"""Saving the pictures that are not matplotlib figures."""

from __future__ import annotations

import html
import os
from pathlib import Path


def save(path: str | os.PathLike[str], formats: dict[str, bytes]) -> None:
    """Write a picture to `path`. `formats` maps each allowed suffix to the bytes to write."""
    path = Path(os.path.expanduser(path))
    if path.suffix.lower() not in formats:
        raise ValueError(f"this picture is saved as {' or '.join(formats)}, not as {path.name!r}")
    path.write_bytes(formats[path.suffix.lower()])


def page(title: str, body: str) -> bytes:
    """Put the HTML `body` into a whole web page, which follows the reader's light or dark mode."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{html.escape(title)}</title>
<body style="max-width: 70rem; margin: 0 auto; padding: 0.75rem">
{body}
</body>
</html>
""".encode()
