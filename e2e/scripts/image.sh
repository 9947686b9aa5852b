#!/usr/bin/env bash
# image.sh BINARY NAME ARCHIVE   Writes an image of BINARY and its shared libraries, with no daemon.
# `docker load`, `skopeo copy docker-archive:…` and `ctr images import` all read the archive.
. "$(dirname "$0")/lib.sh"

binary=$1 name=$2 archive=$3
program=/usr/local/bin/$(basename "$binary")
work=$(short_dir)
on_exit rm -rf "$work"
umask 022

install -D "$binary" "$work/root$program"
entrypoint="\"$program\""
if [[ $program == */busybox ]]; then
  mkdir "$work/root/bin"
  for applet in $("$binary" --list); do ln -s "$program" "$work/root/bin/$applet"; done
  entrypoint='"/bin/sleep", "infinity"'
else
  for library in $(ldd "$binary" | grep -o '/[^ ]*'); do install -D "$library" "$work/root$library"; done
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$work/root/etc/ssl/certs/ca-certificates.crt"
fi
install -d -m 1777 "$work/root/tmp"

cd "$work"
tar --create --file=layer.tar --directory=root --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner .
read -r digest _ < <(sha256sum layer.tar)
cat >config.json <<END
{
  "os": "linux",
  "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
  "config": {"User": "65532:65532", "Entrypoint": [$entrypoint], "Env": ["PATH=/usr/local/bin:/bin"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
echo "[{\"RepoTags\": [\"$name\"], \"Config\": \"config.json\", \"Layers\": [\"layer.tar\"]}]" >manifest.json
cd "$OLDPWD"
mkdir -p "$(dirname "$archive")"
tar --create --file="$archive" --directory="$work" manifest.json config.json layer.tar
