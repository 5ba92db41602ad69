"""A file of several pictures does not always say which are previews."""

from collections.abc import Iterable

from cvi_batch.imaging.refusals import unsupported

ICON = 128  # px. A picture that is no longer than this is not the photo


def check_is_main(size: tuple[int, int], others: Iterable[tuple[int, int]]) -> None:
    """Beside a far larger picture, the chosen one may be its preview or another photo. Neither is guessed."""
    area = size[0] * size[1]
    if any(width * height > 1.5 * area and max(width, height) > ICON for width, height in others):
        raise unsupported("it holds several pictures, and its first may be only a preview")
