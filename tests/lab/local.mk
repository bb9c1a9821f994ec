EXTRA_DIST += tests/lab/rdma-lab tests/lab/kernel.sh tests/lab/guest-init tests/lab/guest-boot
EXTRA_DIST += tests/lab/under-systemd tests/lab/panics
EXTRA_DIST += tests/lab/packages
