#!/usr/bin/env bash
# up.sh DIR   Starts a cluster, three databases and Prometheus, and writes DIR/env.
# Each DIR gets its own subnet and cgroup, so several can run at once.
. "$(dirname "$0")/lib.sh"

# Creating the link is what claims a number, so two callers never get the same one.
claim_network() {
  for slot in {1..99}; do
    name=tb$slot subnet=10.213.$slot
    [[ -z $(ip route show root "$subnet.0/24") ]] || continue
    ip link add "$name" type veth peer name "$name-peer" 2>/dev/null || continue
    ip link set "$name" alias "$run" up
    echo "$name" >"$run/name"
    ip address add "$subnet.254/24" dev "$name"
    return
  done
  die "could not create a veth link in 10.213.0.0/16; this needs CAP_NET_ADMIN"
}

make_cgroup() {
  local root setting
  for root in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
    mkdir -p "$root/$name"
    for setting in cpuset.cpus cpuset.mems; do
      [[ ! -f $root/$setting ]] || cat "$root/$setting" >"$root/$name/$setting"
    done
  done
}

write_env() {
  local host=$subnet.254
  TB_DB_PASSWORD=$(new_password)
  install -m 600 /dev/null "$run/env"
  {
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$(bin_dir):$tool_path:$TB_TOOLS/mysql-8.0/bin:$TB_TOOLS/$TB_POSTGRES/bin"
    printf 'export %s=%q\n' \
      KUBECONFIG "$run/kubeconfig" \
      MYSQL_URL "$(database_url mysql "$host" 13306)" \
      MARIADB_URL "$(database_url mariadb "$host" 13307)" \
      POSTGRES_URL "$(database_url postgres "$host" 15432)" \
      PROMETHEUS_URL "http://$host:19090" \
      PROMETHEUS_TARGETS "$run/prometheus/targets" \
      TB_TOOLS "$TB_TOOLS" TB_RUN "$run" TB_NAME "$name" TB_HOST_IP "$host" TB_NODE_IP "$subnet.1" \
      TB_DB_PASSWORD "$TB_DB_PASSWORD" KUBECACHEDIR "$run/kubectl-cache"
  } >"$run/env"
}

start() {
  say "Starting Kubernetes, MySQL, MariaDB, PostgreSQL and Prometheus; logs are in $run/log"
  mkdir "$run/log"
  claim_network
  make_cgroup
  write_env
  # shellcheck source=/dev/null
  . "$run/env"
  setsid unshare --pid --fork --kill-child --mount-proc "$scripts/services.sh" </dev/null &>"$run/log/services" &
  echo $! >"$run/pid"
  await_database "$TB_MYSQL" "$TB_HOST_IP" 13306
  await_database mariadb "$TB_HOST_IP" 13307
  await_database "$TB_POSTGRES" "$TB_HOST_IP" 15432
  await listens "$TB_HOST_IP" 19090
  await kubectl wait node/tb-node --for=condition=Ready --timeout=0
  await kubectl get serviceaccount/default
}

undo_unless_ready() {
  [[ -e $state/env ]] && return
  tail --lines=5 "$run"/log/* >&2
  "$scripts/down.sh" "$state"
}

need_root "The local cluster"
PROFILE=${PROFILE:-dev}
state=$(realpath -m "$1")
"$scripts/tools.sh" cluster prometheus pgbouncer mariadb "$TB_MYSQL" "$TB_POSTGRES"
"$scripts/database.sh" --prepare "$TB_MYSQL"
"$scripts/database.sh" --prepare mariadb

# shellcheck source=/dev/null
if [[ -e $state/env ]] && (. "$state/env" && kubectl get --raw=/readyz) &>/dev/null; then
  say "The environment is already up"
else
  "$scripts/down.sh" "$state"
  mkdir -p "$state"
  run=$(short_dir)
  ln -s "$run" "$state/run"
  on_exit undo_unless_ready
  start
  ln -s "$run/env" "$state/env"
fi
