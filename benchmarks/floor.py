"""The floor: read and decode a source's photos, and nothing else, on every core."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2

from cvi_batch.imaging.decode import decode
from cvi_batch.sources.items import Listing
from cvi_batch.sources.listing import list_photos

if __name__ == "__main__":
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda item: decode(item.file.read(), 1024).size, list_photos(Listing(sys.argv[1])).items))
