"""From the colours that a file declares to sRGB. A space of `None` is sRGB already."""
