#!/bin/bash
# A lab host's ForceCommand: runs what the client asked for, but notes its request, and holds that back while told to.
folder=$(dirname "$0")
{
    read -r digest || exit
    read -r request || exit
    echo "$PPID" >"$folder/session"
    printf '%s\n' "$request" >>"$folder/requests"
    kind=$(cut -d '"' -f 2 <<<"$request")
    while [[ -e $folder/hold-$kind ]]; do sleep 0.1; done
    printf '%s\n' "$digest" "$request"
    cat
} | sh -c "$SSH_ORIGINAL_COMMAND"
