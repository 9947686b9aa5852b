#!/usr/bin/env bash
# Builds the operator and writes its image, named $IMAGE, to dist/.
. "$(dirname "$0")/lib.sh"

need_linux
PROFILE=${PROFILE:-release} IMAGE=${IMAGE:-localhost/throttled-batch:dev}
build
"$scripts/image.sh" "$bin/throttled-batch" "$IMAGE" "$repo/dist/throttled-batch.tar"
say "Wrote $IMAGE to dist/throttled-batch.tar"
