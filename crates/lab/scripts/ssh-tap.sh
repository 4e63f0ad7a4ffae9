#!/bin/bash
# A lab host's ForceCommand: runs what the client asked for, but notes its requests, and holds them back while told to.
folder=$(dirname "$0")
{
    read -r digest size || exit
    echo "$digest $size"
    while read -r request; do
        echo "$PPID" >"$folder/session"
        printf '%s\n' "$request" >>"$folder/requests"
        kind=$(cut -d '"' -f 2 <<<"$request")
        while [[ -e $folder/hold-$kind ]]; do sleep 0.1; done
        printf '%s\n' "$request"
        head -c "$size"
        size=0
    done
} | sh -c "$SSH_ORIGINAL_COMMAND"
