"""The peer, tuned: JPEGs decoded at a reduced size, and ResNet-50 on ONNX Runtime, in a process for each core."""

import csv
import multiprocessing
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pillow_heif
from PIL import Image, ImageOps

SIZE = 224, 224
MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NETWORK = Path("resnet-50.onnx")

pillow_heif.register_heif_opener()


def pixels_of(path, size=SIZE):
    """(channel, row, column), standardised."""
    image = Image.open(path)
    if image.format == "JPEG":  # of a HEIC, this could give the thumbnail
        image.draft("RGB", size)
    image = ImageOps.exif_transpose(image).convert("RGB").resize(size, Image.Resampling.BILINEAR)
    return ((np.asarray(image, np.float32) / 255 - MEAN) / SPREAD).transpose(2, 0, 1)


def export():
    """Once, and not timed. The network gives its pooled features, beside which a classifier's cost is nothing."""
    import torch
    from transformers import ResNetModel

    network = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    names = {"input_names": ["pixels"], "output_names": ["map", "pooled"]}
    torch.onnx.export(network, (torch.zeros(1, 3, *SIZE),), NETWORK, dynamo=False, **names)


@cache
def _session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(NETWORK, options)


def features_of(path):
    return _session().run(["pooled"], {"pixels": pixels_of(path)[None]})[0].ravel()


def features(paths):
    with multiprocessing.get_context("fork").Pool() as pool:
        return np.array(pool.map(features_of, paths, chunksize=4))


def main(describe):
    paths = sorted(Path(sys.argv[1]).iterdir())
    with Path(sys.argv[2]).open("w", newline="") as file:
        csv.writer(file).writerows(zip(paths, describe(paths).argmax(1), strict=True))


if __name__ == "__main__":
    main(features)
