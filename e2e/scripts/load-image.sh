#!/usr/bin/env bash
# load-image.sh BINARY [NAME]   Makes an image of BINARY and imports it into the running cluster.
# Pods that are already running keep the old one.
. "$(dirname "$0")/lib.sh"

: "${TB_RUN:?no environment is loaded; run make up, then source .local/env}"
archive=$(mktemp "$TB_RUN/image.XXXXXX")
on_exit rm -f "$archive"
"$scripts/image.sh" "$1" "${2:-localhost/throttled-batch:dev}" "$archive"
ctr --address "$TB_RUN/containerd.sock" --namespace k8s.io images import "$archive" >/dev/null
