#!/usr/bin/env bash
# Builds a kind node image from Debian's and conda-forge's packages, for a machine that can pull no image.
# The nodes also run sshd, with a user `core`, so that they can stand in for bare-metal hosts.
#
# Usage, as root on Debian 12: build-node-image.sh FOLDER
# FOLDER/bin then holds `kind`; put it first on PATH. The image is operator-e2e-node.
set -euo pipefail

kubernetes=1.34.3
etcd_tag=3.5.16-0
image=operator-e2e-node
here=$(cd "$(dirname "$0")" && pwd)
tools=$(realpath -m "${1:?give a folder for the kind program}")/bin
recipe=$(cd "$here" && find . -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16)

if [ -x "$tools/kind" ] && [ "$(docker image inspect -f '{{.Config.Labels.recipe}}' "$image" 2>/dev/null)" = "$recipe" ]; then
  exit 0
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
# shellcheck disable=SC2016  # apt expands this, not the shell
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)

# Debian 12 has no kind, and its containerd and etcd are too old. Debian 13's builds run on it unchanged.
fetch_newer_packages() {
  mkdir -p apt/lists/partial apt/cache/archives/partial apt/none
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >apt/sources.list
  local private=(-qq -o "Dir::Etc::sourcelist=$work/apt/sources.list" -o "Dir::Etc::sourceparts=$work/apt/none"
    -o "Dir::State::lists=$work/apt/lists" -o "Dir::Cache=$work/apt/cache" -o APT::Sandbox::User=root)
  apt-get "${private[@]}" update
  apt-get "${private[@]}" download kind containerd etcd-server
  for package in ./*.deb; do dpkg-deb -x "$package" newer; done
}

# Starts the tree of an image with PROGRAM, and with the loader, which even the "static" kube programs need.
tree_with() {
  mkdir -p "trees/$1/usr/local/bin" "trees/$1/tmp"
  cp "$2" "trees/$1/usr/local/bin/"
  copy_with_libraries "trees/$1" /bin/true
}

copy_with_libraries() {
  local tree=$1
  shift
  { printf '%s\n' "$@"; ldd "$@" | grep -o '/[^ :]*'; } | sort -u | xargs cp -L --parents -t "$tree"
}

import_tree() {
  tar -C "trees/$1" -c . | docker import -c 'ENV PATH=/usr/local/bin:/usr/sbin:/bin' "${@:3}" - "$2" >/dev/null
}

build_pod_images() {
  local names name program
  names=$(conda/bin/kubeadm config images list --kubernetes-version "v$kubernetes" | sed "s|/etcd:.*|/etcd:$etcd_tag|")
  for name in $names; do
    program=$(basename "${name%:*}")
    case $program in
      pause)
        mkdir -p trees/pause
        gcc -static -Os -o trees/pause/pause "$here/pause.c"
        import_tree pause "$name" -c 'ENTRYPOINT ["/pause"]'
        sed -i "s|@PAUSE@|$name|" root/etc/containerd/config.toml
        ;;
      coredns)
        tree_with coredns conda/bin/coredns
        import_tree coredns "$name" -c 'ENTRYPOINT ["coredns"]'
        ;;
      etcd)
        tree_with etcd newer/usr/bin/etcd
        import_tree etcd "$name"
        ;;
      kube-proxy)
        tree_with kube-proxy conda/bin/kube-proxy
        copy_with_libraries trees/kube-proxy /usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*.so
        for tool in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "trees/kube-proxy/usr/sbin/$tool"; done
        import_tree kube-proxy "$name"
        ;;
      *)
        tree_with "$program" "conda/bin/$program"
        import_tree "$program" "$name"
        ;;
    esac
  done
  mkdir -p root/kind/images
  grep -E 'pause|proxy|coredns' <<<"$names" | xargs docker save -o root/kind/images/every-node.tar
  grep -vE 'pause|proxy|coredns' <<<"$names" | xargs docker save -o root/kind/images/control-plane.tar
  # They bear the official names, and must not be taken for the official images.
  xargs docker image rm <<<"$names" >/dev/null
}

build_root() {
  mmdebstrap --quiet --variant=essential --mode=root \
    --include=systemd,systemd-sysv,dbus,runc,containernetworking-plugins,iptables,iproute2,procps,mount,openssh-server,sudo \
    bookworm root "$mirror"
  cp conda/bin/{kubeadm,kubelet,kubectl} newer/usr/bin/{containerd,containerd-shim-runc-v2,ctr} root/usr/bin/
  cp -r "$here/node/." root/
  mkdir -p root/etc/cni/net.d root/etc/kubernetes/manifests
  echo "v$kubernetes" >root/kind/version
  chroot root useradd --create-home --password '*' core
  echo 'core ALL=(ALL) NOPASSWD: ALL' >root/etc/sudoers.d/core
  chroot root systemctl --quiet enable containerd kubelet ssh
  # These would act on the kernel or the console that the node shares with this machine.
  chroot root systemctl --quiet mask systemd-{sysctl,binfmt,modules-load,pstore,random-seed} proc-sys-fs-binfmt_misc.automount \
    {getty,timers}.target sys-kernel-{config,debug,tracing}.mount
  rm -f root/etc/ssh/ssh_host_* root/var/lib/dbus/machine-id
  : >root/etc/machine-id
}

fetch_newer_packages
micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$work/conda" \
  "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" coredns
build_root
build_pod_images
base=$(tar -C root -c . | docker import -)
DOCKER_BUILDKIT=0 docker build --quiet --network none --tag "$image" - <<DOCKERFILE
FROM $base
LABEL recipe=$recipe
ENV container=docker PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/usr/local/bin/boot-node"]
DOCKERFILE

mkdir -p "$tools"
rm -f "$tools/docker"
if ! docker run --rm --privileged --entrypoint true "$image" 2>/dev/null; then
  sed "s|@DOCKER@|$(command -v docker)|" "$here/docker-unprivileged" >"$tools/docker"
  chmod +x "$tools/docker"
fi
cp newer/usr/bin/kind "$tools/"
