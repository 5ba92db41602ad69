#!/bin/sh
# Run a command until it succeeds, or exits 2: bad input will be as bad later. Exits as the last attempt did.
# Usage: retry.sh ATTEMPTS PAUSE COMMAND...
set -u
attempts=$1
pause=$2
shift 2

while true; do
    "$@"
    status=$?
    attempts=$((attempts - 1))
    if [ "$status" -eq 0 ] || [ "$status" -eq 2 ] || [ "$attempts" -le 0 ]; then
        exit "$status"
    fi
    echo "The run exited $status. The next attempt is in $pause." >&2
    sleep "$pause"
done
