#!/bin/sh
# The one script that drover runs as root over SSH. It says what the host is, and then reads from its standard input
# the SHA-256 of the wanted agent and the size of its upload, a request, that agent gzipped unless it is the installed
# one, and any further requests.
#
# It travels as one single-quoted line through whatever login shell the account has. So it holds no single quote,
# no exclamation mark and no doubled backslash, and comments have lines of their own.
set -u
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
agent=/opt/drover/bin/drover-agent
# /tmp and /run are often mounted noexec.
folder=/opt/.drover-run.$$

digest() {
    sha256sum "$1" | cut -d " " -f 1
}

installed=$(digest "$agent" 2>/dev/null)
echo "drover-host: $(uname -s) $(uname -m) $installed"
read -r wanted size || exit 1
read -r request || exit 1

# A run that was killed could not remove its folder.
for old in /opt/.drover-run.*; do
    if [ "$old" = "$folder" ]; then
        rm -rf "$old"
    else
        [ -d "/proc/${old##*.}" ] || rm -rf "$old"
    fi
done

if [ "$size" -gt 0 ]; then
    mkdir -p /opt && mkdir -m 700 "$folder" || exit 1
    trap "rm -rf \"\$folder\"" EXIT
    trap "exit 1" HUP INT PIPE TERM
    agent=$folder/drover-agent
    head -c "$size" | gzip -dc >"$agent" && chmod 700 "$agent" || exit 1
    [ "$(digest "$agent")" = "$wanted" ] || {
        echo "the copy of the agent does not match its checksum" >&2
        exit 1
    }
fi
# printf is built in, so the request is in no command line.
while :; do
    printf "%s\n" "$request" | "$agent" remote || exit
    read -r request || exit 0
done
