#!/bin/sh
# Install cvi-batch and its backbone under PREFIX, so that it needs no network at night. Run it again to upgrade.
# Usage, from the checkout: [PYTHON=/usr/bin/python3.14] deploy/install.sh PREFIX
set -eu
prefix=${1:?usage: deploy/install.sh PREFIX}
umask 022  # another user runs it

python=${PYTHON:-python3.14}
"$python" -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Error: this needs Python 3.14. Name one in PYTHON.")'
rm -f "$prefix"/bin/python*  # or venv would keep the links to an earlier Python
"$python" -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-cache-dir '.[s3,dicom,sftp]'
install -m 755 deploy/retry.sh "$prefix/retry.sh"
[ -e "$prefix/nightly.toml" ] || install -m 644 jobs/nightly.toml "$prefix/nightly.toml"

# The weights are moved in whole, so an upgrade that cannot download them leaves the ones that work.
download="$prefix/download"
trap 'rm -rf "$download"' EXIT
mkdir -p "$download" "$prefix/backbone"
HF_HOME="$download" "$prefix/bin/python" -I -c '
import shutil, sys
from cvi_batch import InputError
from cvi_batch.features.weights import find_weights
try:
    shutil.copyfile(find_weights(None), sys.argv[1])
except InputError as error:
    sys.exit(f"Error: {error}")' "$download/model.safetensors"
mv "$download/model.safetensors" "$prefix/backbone/"
chmod -R a+rX "$prefix"
