#!/bin/sh
# Make a certificate authority for one cluster, and a certificate for its scheduler, workers and client.
# Dask does not check host names, so anything signed by this authority is trusted: its key is not kept.
# Usage: deploy/make-certificates.sh FOLDER
set -eu
folder=${1:?usage: deploy/make-certificates.sh FOLDER}
[ ! -e "$folder/ca.pem" ] || { echo "$folder already holds certificates." >&2; exit 2; }
umask 077
mkdir -p "$folder"
cd "$folder"
trap 'rm -f ca.key' EXIT

new() {
    name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 825 \
        -subj "/CN=cvi-batch $name" -keyout "$name.key" -out "$name.pem" "$@"
}
new ca -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    new "$role" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE \
        -addext extendedKeyUsage=serverAuth,clientAuth
done
