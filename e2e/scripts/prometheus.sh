#!/usr/bin/env bash
# prometheus.sh DIR HOST PORT   Becomes a Prometheus that scrapes, each second, what DIR/targets/*.json lists.
. "$(dirname "$0")/lib.sh"

mkdir -p "$1/targets"
cat >"$1/prometheus.yaml" <<END
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules/*.yaml]
scrape_configs:
  - job_name: targets
    file_sd_configs: [{files: [targets/*.json], refresh_interval: 1s}]
END
exec prometheus --config.file="$1/prometheus.yaml" --storage.tsdb.path="$1/data" --web.listen-address="$2:$3"
