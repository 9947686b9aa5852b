#!/usr/bin/env bash
# Builds the binaries, imports the image and installs the chart into the running cluster.
. "$(dirname "$0")/lib.sh"

PROFILE=${PROFILE:-dev}
build
say "Importing localhost/throttled-batch:dev and installing the chart"
"$scripts/load-image.sh" "$bin/throttled-batch"
# A new image under the old tag reaches the operator only through a restart.
kubectl delete pods --all --namespace throttled-batch --wait=false >/dev/null
"$scripts/install-chart.sh"
