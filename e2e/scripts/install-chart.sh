#!/usr/bin/env bash
# install-chart.sh [HELM FLAG...]   Installs or upgrades the chart in the running cluster.
. "$(dirname "$0")/lib.sh"

: "${TB_RUN:?no environment is loaded; run make up, then source .local/env}"
kubectl apply --filename - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata:
  name: throttled-batch
  labels: {pod-security.kubernetes.io/enforce: restricted}
END
helm upgrade --install throttled-batch "$repo/charts/throttled-batch" --namespace throttled-batch --wait \
  --set image.repository=localhost/throttled-batch --set image.tag=dev \
  --set prometheus.endpoints.default.url="$PROMETHEUS_URL" "$@" >/dev/null
