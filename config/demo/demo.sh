#!/bin/bash
# What `make demo` shows: serve a model, classify a sample, switch an op off oneDNN, and compare the
# traces. Everything that it writes, sockets included, is in a private temporary folder.
set -euo pipefail

PATH=$(realpath "${1:-build}"):$PATH
demo=$(dirname "$(realpath "$0")")
folder=$(mktemp -d -t opgate-demo.XXXXXX)
daemon=

finish() {
    local code=$?
    if [[ -n $daemon ]]; then
        kill "$daemon" 2>/dev/null || true
        wait "$daemon" || code=1
        ((code == 0)) || cat "$folder/opgated.log" >&2
    fi
    rm -rf "$folder"
    exit "$code"
}
trap finish EXIT

heading() {
    printf '\n== %s\n' "$1"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

# Retries a command for a minute, or until the daemon has gone.
wait_until() {
    for _ in {1..600}; do
        "$@" 2>/dev/null && return
        kill -0 "$daemon" 2>/dev/null || break
        sleep 0.1
    done
    echo "The demo gave up waiting for: $*" >&2
    return 1
}

is_ready() {
    [[ $(opgate --json status) == *'"ready":true'* ]]
}

write_config() {
    cat >opgate.json <<END
{
  "listen": {"http": "off", "grpc": "unix:$folder/grpc.sock", "admin": "unix:$folder/admin.sock"},
  "models": {"digits": {"path": "digits.onnx"}},
  "trace": {"file": "trace.jsonl", "sample": 1},
  "onednn": {"ops_off": [$1]}
}
END
}

# The sample's 16x16 floats are the end of its file.
draw_sample() {
    echo
    tail -c 1024 sample.npy | LC_ALL=C od -An -v -t f4 -w64 | LC_ALL=C awk '{
        for (i = 1; i <= NF; i++) printf "%s", ($i > 0.7 ? "##" : $i > 0.4 ? "++" : "  ")
        print ""
    }'
}

classify_and_trace() {
    show opgate infer digits --input image=sample.npy --top 3 --id "$1"
    wait_until grep -q "\"request_id\":\"$1\"" trace.jsonl
    printf '\nIts line in trace.jsonl, broken at each node:\n'
    grep "\"request_id\":\"$1\"" trace.jsonl | sed 's/{"name"/\n  &/g'
}

cd "$folder"
cp "$demo/digits.onnx" "$demo/sample.npy" .
export OPGATE_SERVER=unix:$folder/admin.sock

heading 'Serve a small digit classifier'
write_config ''
show cat opgate.json
printf '\n$ opgated --config opgate.json &\n'
opgated --config opgate.json >opgated.log 2>&1 &
daemon=$!
wait_until is_ready
show opgate models

heading 'Classify this image'
draw_sample
classify_and_trace before

heading 'Switch Conv off oneDNN, with no restart'
write_config '"Conv"'
show grep ops_off opgate.json
show opgate reload

heading 'Classify it again: the same answer, from native convolutions'
classify_and_trace after
