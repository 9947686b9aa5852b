#!/usr/bin/env bash
# demo.sh cluster|local   Archives old tasks beside online load, checks the result and cleans up.
. "$(dirname "$0")/lib.sh"

export PROFILE=${PROFILE:-release}
rows=${ROWS:-500000} rate=${RATE:-500}

sql() {
  [[ $DATABASE_URL =~ @(.*):([0-9]+)/(.*) ]]
  MYSQL_PWD=$TB_DB_PASSWORD mysql_client -u admin -h "${BASH_REMATCH[1]}" -P "${BASH_REMATCH[2]}" \
    --batch --skip-column-names -e "$1" "${BASH_REMATCH[3]}"
}

start_load() {
  say "Filling t_task_item with $rows rows"
  "$bin/tb-load" seed --rows "$rows"
  pending=$(sql "SELECT COUNT(*) FROM t_task_item WHERE status = 'PENDING'")
  say "Starting $rate online updates a second"
  "$bin/tb-load" run --rate "$rate" --seconds 900 "$@" >"$work/load" &
  load=$!
  on_exit kill "$load"
  await awk 'END { exit NR < 7 }' "$work/load"
  quiet_lines=$(wc -l <"$work/load")
}

run_in_cluster() {
  start_private_environment
  "$scripts/deploy.sh"
  export DATABASE_URL=$MYSQL_URL
  echo "[{\"targets\": [\"$TB_HOST_IP:19100\"]}]" >"$PROMETHEUS_TARGETS/load.json"
  start_load --listen "$TB_HOST_IP:19100"

  say "Applying this batch"
  cat "$repo/e2e/demo/batch.yaml" "$repo/e2e/demo/guard.yaml" | tee "$work/batch.yaml"
  kubectl create secret generic tasks-db --from-file=url=<(printf %s "$DATABASE_URL")
  kubectl apply --filename "$work/batch.yaml"
  kubectl get throttledbatches --watch &
  on_exit kill $!
  until [[ $(kubectl get tb/archive-overdue-tasks -o 'jsonpath={.status.phase}') =~ Completed|Halted ]]; do
    kill -0 "$load" 2>/dev/null || die "the batch outlasted the online load; this machine is too busy for its guard"
    sleep 1
  done
  kubectl tb status archive-overdue-tasks
}

run_locally() {
  "$scripts/tools.sh" "$TB_MYSQL"
  say "Starting MySQL"
  start_local_database "$TB_MYSQL" --innodb-buffer-pool-size=1G --innodb-redo-log-capacity=512M
  export DATABASE_URL=$url
  start_load
  say "Running this batch"
  cat "$repo/e2e/demo/batch.yaml"
  "$bin/kubectl-tb" run -f "$repo/e2e/demo/batch.yaml"
}

# The median of the load's P99s over a range of its lines.
median_p99() { sed -n "$1p" "$work/load" | sort -gk4 | awk '{ p99[NR] = $4 } END { print p99[int((NR + 1) / 2)] }'; }

check() {
  local once others
  once=$(sql "SELECT COUNT(*) FROM t_task_item WHERE status = 'ARCHIVED' AND n = 1")
  others=$(sql "SELECT COUNT(*) FROM t_task_item WHERE status = 'DONE' AND n = 0")
  ((once == pending && once + others == rows)) || die "$once of $pending matching rows were changed once"
  say "All $pending matching rows were changed once, and no other row"
  say "Online P99 was $(median_p99 "2,$quiet_lines") ms before the batch and $(median_p99 "$((quiet_lines + 1)),\$") ms beside it"
  say "Online transactions rolled back: $(awk 'NR > 1 { sum += $5 } END { print sum }' "$work/load")"
}

need_linux
[[ $1 == local ]] || need_root "make demo, which starts a cluster,"
build
work=$(short_dir)
on_exit rm -rf "$work"
if [[ $1 == local ]]; then run_locally; else run_in_cluster; fi
check
