"""How the default method's store, time and memory grow with the number of labelled photos."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measure import as_command
from benchmarks.photos import labelled_photos

SEED = 59


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[200, 2000])
    for count in parser.parse_args().photos:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            photos, store = labelled_photos(work / "photos", count, SEED), work / "features.zarr"
            print(f"{count} photos, extract: {as_command('extract', photos, store=store)}", flush=True)
            size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
            print(f"  The store: {size / count / 1e6:.2f} MB a photo", flush=True)
            print(f"  train: {as_command('train', store, out=work / 'model')}", flush=True)
            print(f"  evaluate: {as_command('evaluate', store, out=work / 'evaluation', repeats=2)}", flush=True)


if __name__ == "__main__":
    main()
