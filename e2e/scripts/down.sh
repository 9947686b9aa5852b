#!/usr/bin/env bash
# down.sh DIR   Removes the environment that up.sh started for DIR, if there is one.
. "$(dirname "$0")/lib.sh"

# After a reboot the recorded number may be another process's.
is_running() { [[ -s $run/pid ]] && grep -qsF services.sh "/proc/$(<"$run/pid")/cmdline"; }

remove_cgroups() { find /sys/fs/cgroup -depth -type d -regex "/sys/fs/cgroup\(/[^/]*\)?/$name\(/.*\)?" -delete; }

[[ -L $1/run ]] || exit 0
need_root "Removing the local cluster"
run=$(readlink "$1/run")
name=$(cat "$run/name" 2>/dev/null || true)
[[ $(cat "/sys/class/net/$name/ifalias" 2>/dev/null) == "$run" ]] || name=
say "Removing the environment in $run"
if is_running; then
  # unshare returns once the namespace's first process, and with it every other, has gone.
  first=$(grep -lsx "PPid:.$(<"$run/pid")" /proc/[0-9]*/status | cut -d/ -f3 || true)
  kill -KILL "${first:-$(<"$run/pid")}"
  while is_running; do sleep 0.1; done
fi
if [[ $name ]]; then
  await remove_cgroups
  ip link delete "$name" 2>/dev/null || true
fi
rm -rf "$run" "$1/run" "$1/env"
