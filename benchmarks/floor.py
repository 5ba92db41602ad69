"""The floor: read and decode a source's photos, and nothing else, on every core."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2

from cvi_batch.imaging.decode import decode
from cvi_batch.sources.entries import Listing, Source
from cvi_batch.sources.listing import entries_of

if __name__ == "__main__":
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(
            pool.map(
                lambda item: decode(item.file.read(), 1024).size, Listing.of(entries_of(Source(sys.argv[1]))).items
            )
        )
