#!/bin/sh
# The init process of a QEMU guest. It runs each "USER COMMAND" line from the console in an empty
# directory, and responds with an archive of it: the command's files, stdout, stderr and status.
/bin/busybox --install -s /bin
export PATH=/bin:/csamp/bin:/targets
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
chmod 1777 /tmp /dev/shm
ip link set lo up
stty raw -echo
# On Linux 6.1, a tick seldom preempts a thread that has just woken, unless its priority is low.
printf '#!/bin/sh\nrenice 19 -p $$ >/dev/null && exec "$@"\n' >/bin/run_at_low_priority
chmod 755 /bin/run_at_low_priority

echo ready
while read -r user command; do
    mkdir -m 777 /tmp/work
    cd /tmp/work || exit
    setsid su -p -s /bin/sh -c "PATH=$PATH; $command" "$user" </dev/null >stdout 2>stderr
    echo $? >status
    tar -c . | gzip -1 | base64
    echo ready
    cd /
    rm -r /tmp/work
done
