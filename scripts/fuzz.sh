#!/usr/bin/env bash
# Runs fuzz targets that ./dev fuzz has built: fuzz.sh SECONDS NAME...
# With 0 seconds a run is brief and starts from the seeds alone, with a fixed seed for the mutator.
# Longer runs keep what they learn in build-fuzz/work/NAME/corpus.
set -euo pipefail
cd "$(dirname "$0")/.."

BRIEF_RUNS=20000
BRIEF_SECONDS=4

# fuzz NAME: prints a row of the table.
fuzz() {
    local name=$1 work=$PWD/build-fuzz/work/$1 options status=0 times runs edges
    mkdir -p "$work/corpus"
    # A copy, so that a build can go on beside a long run.
    cp --remove-destination "build-fuzz/fuzz/${name}_fuzz" "$work/target"
    if [ "$seconds" = 0 ]; then
        options=(-seed=1 "-runs=$BRIEF_RUNS" "-max_total_time=$BRIEF_SECONDS" /tmp)
    else
        options=("-max_total_time=$seconds" corpus)
    fi
    local TIMEFORMAT='%0R %0U %0S'
    # The code under test makes and removes files by names that the fuzzer chooses. Its uid is not
    # 0, which without capabilities could not be mapped into the layer target's user namespace.
    times=$({ time bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-net \
        --unshare-user --uid 1000 --gid 1000 \
        --cap-drop ALL --die-with-parent --ro-bind "fuzz/corpus/$name" /dev/seeds \
        --bind "$work" /dev/work --chdir /dev/work \
        ./target -max_len=8192 -timeout=120 -print_final_stats=1 "${options[@]}" /dev/seeds \
        </dev/null >"$work/log" 2>&1; } 2>&1) || status=$?
    if [ $status != 0 ]; then
        tail -n 60 "$work/log" >&2
        echo "fuzz: $name failed. Its log and input are in $work; \`./target INPUT\` repeats it." >&2
        return 1
    fi
    runs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$work/log")
    edges=$(sed -n 's/.*DONE *cov: \([0-9]*\).*/\1/p' "$work/log")
    read -r wall user system <<<"$times"
    echo "| $name | $wall | $((user + system)) | $runs | $edges |"
}

seconds=$1
shift
echo "| Target | Wall, s | CPU, s | Executions | Edges |"
echo "|---|---|---|---|---|"
failed=0
for name; do
    fuzz "$name" || failed=1
done
exit $failed
