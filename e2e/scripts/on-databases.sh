#!/usr/bin/env bash
# on-databases.sh FILTER FLAVOR...   Runs the tests that nextest's FILTER picks on each database in turn.
# It needs no cluster.
. "$(dirname "$0")/lib.sh"

run_on() {
  local kind=${1%-*}
  "$scripts/tools.sh" lint pgbouncer "$1" "$TB_POSTGRES"
  say "Testing on $1"
  start_local_database "$1"
  export "${kind^^}_URL=$url" "TB_${kind^^}=$1"
  cargo nextest run --locked --workspace --test data --test archive --no-fail-fast \
    --filterset "($filter) & test(/::$kind\$/)"
}

need_linux
filter=$1 PROFILE=dev
shift
build
cd "$repo"
failed=()
for flavor; do
  # Not `run_on || …`, inside which errors would be ignored.
  set +e
  (set -e && run_on "$flavor")
  status=$?
  set -e
  ((status == 0)) || failed+=("$flavor")
done
((${#failed[@]} == 0)) || die "failed on ${failed[*]}"
say "Passed on $*"
