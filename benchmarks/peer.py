"""The script that a user would write instead: Pillow, PyTorch and ResNet-50 at 224 px, on the same cores."""

import argparse
import csv
import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import ResNetForImageClassification

MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, n):
        image = ImageOps.exif_transpose(Image.open(self.paths[n])).convert("RGB")
        pixels = np.asarray(image.resize((224, 224), Image.Resampling.BILINEAR), np.float32) / 255
        return torch.from_numpy((pixels - MEAN) / SPREAD).permute(2, 0, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", default="microsoft/resnet-50")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.iterdir())
    if paths[0].suffix == ".heic":
        import pillow_heif

        pillow_heif.register_heif_opener()
    model = ResNetForImageClassification.from_pretrained(arguments.weights).eval().to(arguments.device)
    cores = os.process_cpu_count()
    # Forked, since each loader would otherwise spend seconds on importing PyTorch again.
    loader = torch.utils.data.DataLoader(
        Photos(paths), batch_size=16, num_workers=cores, multiprocessing_context="fork"
    )
    with torch.inference_mode():
        labels = [label for batch in loader for label in model(batch.to(arguments.device)).logits.argmax(1).tolist()]
    with arguments.out.open("w", newline="") as file:
        csv.writer(file).writerows(zip(paths, labels, strict=True))


if __name__ == "__main__":
    main()
