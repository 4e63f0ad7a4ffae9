#!/bin/sh
# Takes this host out of its cluster: stops the kubelet, removes its pods and undoes what drover changed.
# It does not drain the node. `drover retire` does both.
exec /opt/drover/bin/drover-agent clean "$@"
