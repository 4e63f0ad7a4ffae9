#!/bin/bash
# Usage: run.sh FOLDER [SECONDS] [TARGET...]
# Fuzzes each target for SECONDS. cargo-fuzz, the build, the grown corpus and the findings are kept in FOLDER.
set -euo pipefail

cd "$(dirname "$(realpath "$0")")"
folder=$1
seconds=30
shift
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$((10#$1))
    shift
fi
# To libFuzzer, zero means for ever.
((seconds > 0)) || { echo "error: SECONDS must be at least 1" >&2 && exit 2; }
mapfile -t known < <(ls seeds)
(($# > 0)) || set -- "${known[@]}"
for name; do
    [[ $name =~ ^[a-z0-9]+$ && -d seeds/$name ]] || { echo "error: $name is no target; choose from: ${known[*]}" >&2 && exit 2; }
done

unset RUSTC_WORKSPACE_WRAPPER
PATH=$PATH:$folder/tool/bin
if ! command -v cargo-fuzz >/dev/null; then
    CARGO_PROFILE_DEV_DEBUG=false cargo install cargo-fuzz --version 0.13.2 --locked --debug --root "$folder/tool"
fi
# Sanitizers need a nightly compiler, and drover has no unsafe code for them to watch.
machine=$(rustc --print host-tuple)
CARGO_INCREMENTAL=0 cargo fuzz build --fuzz-dir . --dev --sanitizer none --features libfuzzer \
    --target "$machine" --target-dir "$folder"
program=$folder/$machine/debug/drover-fuzz

status=0
TIMEFORMAT='%0U %0S'
printf '%-10s %12s %12s\n' TARGET EXECUTIONS "CPU SECONDS"
for name; do
    mkdir -p "$folder/corpus/$name" "$folder/findings"
    log=$folder/$name.log
    if times=$({ time DROVER_FUZZ_TARGET=$name "$program" -max_total_time="$seconds" -max_len=2048 -timeout=30 \
        -rss_limit_mb=1024 -print_final_stats=1 -dict=words.dict -artifact_prefix="$folder/findings/$name-" \
        "$folder/corpus/$name" "seeds/$name" &>"$log"; } 2>&1); then
        read -r user system <<<"$times"
        printf '%-10s %12s %12s\n' "$name" "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" $((user + system))
    else
        status=1
        grep --text -A4 -E 'panicked at|ERROR: libFuzzer|^artifact_prefix' "$log" >&2 || true
        echo "error: $name failed; see $log. Correct the fault, and copy its input to crates/fuzz/seeds/$name" >&2
    fi
done
exit $status
