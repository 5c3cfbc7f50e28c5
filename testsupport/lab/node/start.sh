# The guest's first process.
mkdir -p /dev/pts /dev/shm /etc/cni/net.d /var/log /var/lib
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
mount -t cgroup2 cgroup /sys/fs/cgroup
/usr/bin/mount --make-rshared /
/usr/sbin/modprobe -a overlay br_netfilter veth nf_conntrack virtio_rng
hostname worker-1
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
echo 8192 >/proc/sys/fs/inotify/max_user_instances
echo 1 >/proc/sys/kernel/printk
printf '127.0.0.1 localhost\n10.77.0.1 registry.lab.test\n' >/etc/hosts
echo 'nameserver 10.77.0.1' >/etc/resolv.conf
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
cp /etc/lab/10-bridge.conflist /etc/cni/net.d/

mkdir -p /opt/programs
mount -t ext4 -o ro /dev/vdb /opt/programs
programs='{"destination": "/opt/programs", "source": "/opt/programs", "type": "bind", "options": ["rbind", "ro"]}'
ctr oci spec | sed "s#\"mounts\": \\[#&$programs,#" >/etc/lab/container.json

# Each switch between processes empties the emulator's caches, so let them run longer.
mount -t debugfs debug /sys/kernel/debug
echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
echo 200000000 >/sys/kernel/debug/sched/latency_ns
echo 10000000 >/sys/kernel/debug/sched/min_granularity_ns

# Collecting garbage less often, and without signals, spares the emulated core.
export GOGC=400 GODEBUG=asyncpreemptoff=1
keep() { while :; do "$@" >>"/var/log/$1.log" 2>&1; sleep 2; done; }
keep containerd --config /etc/lab/containerd.toml --log-level warn &
keep kube-proxy --kubeconfig /etc/lab/kubeconfig --conntrack-max-per-core 0 \
    --iptables-min-sync-period 3s --iptables-sync-period 10m &
keep kubelet --config /etc/lab/kubelet.yaml --kubeconfig /etc/lab/kubeconfig --node-ip 10.77.0.2 \
    --housekeeping-interval 60s --node-labels topology.kubernetes.io/zone=zone-a &
nc -ll -p 2323 -e /bin/sh &
# At the weight that the kubelet gives them, pods wait minutes behind its own polling.
while :; do sleep 30; echo 1000 >/sys/fs/cgroup/kubepods/cpu.weight; done 2>/dev/null
