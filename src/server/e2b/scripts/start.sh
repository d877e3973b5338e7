#!/bin/bash
# Starts a template's start command, $1, and returns once its ready command, $2, has succeeded.
log=/tmp/e2b-start.log
/bin/bash -l -c "$1" </dev/null >"$log" 2>&1 &
started=$!
until /bin/bash -l -c "$2" </dev/null >/dev/null 2>&1; do
    if [ -n "$started" ] && ! kill -0 "$started" 2>/dev/null; then
        wait "$started" || { status=$? && tail -c 300 "$log" >&2; exit "$status"; }
        started=
    fi
    sleep 0.1
done
