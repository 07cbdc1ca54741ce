#!/busybox sh
# A guest's first process: loads the drivers, then runs the boot script that the host wrote.
/busybox mkdir -p /bin /proc /control
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o trans=virtio,version=9p2000.L control /control
exec sh /control/boot.sh
