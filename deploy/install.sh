#!/bin/sh
# Install cvi-batch and its backbone under PREFIX, so that it needs no network at night.
# Usage, from the checkout: deploy/install.sh PREFIX
set -eu
prefix=${1:?usage: deploy/install.sh PREFIX}

"${PYTHON:-python3}" -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-cache-dir '.[s3,dicom]'
mkdir -p "$prefix/backbone"
HF_HOME="$prefix/download" "$prefix/bin/python" -I -c '
import sys
from cvi_batch.features.weights import find_weights
sys.stdout.buffer.write(find_weights(None).read_bytes())' > "$prefix/backbone/model.safetensors"
rm -rf "$prefix/download"
[ -e "$prefix/nightly.toml" ] || cp jobs/nightly.toml "$prefix/nightly.toml"
chmod -R a+rX "$prefix"
