#!/usr/bin/env bash
# The first process of the environment's PID namespace: when it ends, so does everything it started.
. "$(dirname "$0")/lib.sh"

database() { "$scripts/database.sh" "$1" "$TB_RUN/$1" "$TB_HOST_IP" "${@:2}" &>"$TB_RUN/log/$1" & }

has_left_our_network() { [[ ! /proc/$1/ns/net -ef /proc/self/ns/net ]]; }

cd "$TB_RUN"
unshare --net --mount --uts "$scripts/node.sh" &>log/node &
await has_left_our_network $!
ip link set "$TB_NAME-peer" netns $!

database "$TB_MYSQL" 13306 --innodb-buffer-pool-size=1G --innodb-redo-log-capacity=512M --binlog-expire-logs-seconds=600 --max-binlog-size=128M
database mariadb 13307 --innodb-buffer-pool-size=512M --innodb-log-file-size=256M
database "$TB_POSTGRES" 15432 -c shared_buffers=512MB
"$scripts/prometheus.sh" "$TB_RUN/prometheus" "$TB_HOST_IP" 19090 &>log/prometheus &
wait
