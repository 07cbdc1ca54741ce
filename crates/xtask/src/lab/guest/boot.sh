# Makes a guest look like the host, gives it a Soft-RoCE device and runs its job.
# The host writes `settings.sh`; the kernel command line gives HOST and HOSTS.
set -e

# share TAG OPTIONS PATH: mounts a host folder where the host has it.
share() {
  mkdir -p "/host$3"
  mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$2" "$1" "/host$3"
}

share root ro,cache=loose /
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm /host/dev/pts
mount -t devpts devpts /host/dev/pts
for folder in tmp run dev/shm; do mount -t tmpfs tmpfs "/host/$folder"; done
ln -s /proc/self/fd /host/dev/fd
ln -s fd/0 /host/dev/stdin
ln -s fd/1 /host/dev/stdout
ln -s fd/2 /host/dev/stderr
mkdir /host/run/lab
mount --bind /control /host/run/lab
. /control/settings.sh

# Runs one of the host's programs. Given a bare name, busybox would pick its own.
on_host() {
  PATH=/run/lab/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    /bin/chroot /host /usr/bin/env "$@"
}

hostname "guest$HOST"
ip link set lo up
if [ "$HOSTS" = 1 ]; then
  on_host ip link add eth0 type veth peer name wire0
  ip link set wire0 up
fi
ip address add "$TICKWIRE_TEST_ADDRESS/24" dev eth0
ip link set eth0 up
on_host rdma link add "$TICKWIRE_TEST_DEVICE" type rxe netdev eth0
until grep -q ACTIVE "/host/sys/class/infiniband/$TICKWIRE_TEST_DEVICE/ports/1/state"; do sleep 0.1; done
ulimit -l unlimited
ulimit -n 8192

touch "/control/booted.$HOST"
until [ -e /control/booted.1 ] && [ -e "/control/booted.$HOSTS" ]; do sleep 0.1; done

status=0
on_host --chdir "$LAB_FOLDER" bash "/run/lab/job.$HOST" \
  </host/dev/null >>"/control/stdout.$HOST" 2>>"/control/stderr.$HOST" || status=$?
sync
echo "$status" >"/control/status.$HOST"

# The other guest may still need this one's kernel to answer. The host ends both.
while :; do sleep 3600; done
