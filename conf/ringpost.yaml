# Configuration of ringpostd. Every setting is optional; see ringpost.yaml(5).
# Check a change with "ringpostd -c FILE --check", and apply it with "ringpostctl reload".
#
# A line that starts with "#" and no space shows a setting. Its value is the default, unless the
# text above it names another.

# This node's name. The default is the short host name.
#node: a

# Where apps connect. Any local user may.
#socket: /run/ringpost/socket

# Where other nodes connect. The default is every address, on port 7471. Prefer an address
# to this host's own name, which often means 127.0.1.1.
#listen: 192.0.2.1:7471

# auto prefers RDMA and falls back to TCP; rdma and tcp use nothing else.
#transport: auto

# The secret that all nodes share, from "ringpostctl keygen FILE". By default there is none, and the
# daemon serves this node only.
#key_file: /etc/ringpost/cluster.key

# A second key that is accepted while the key is being changed. There is none by default.
#previous_key_file: /etc/ringpost/old.key

# The nodes of the cluster, none by default. The same list can serve every node. A name without an
# address is resolved, but an address needs a name. Names alone may stand on one line, as in
# "peers: login gpu[001-128]".
#peers:
#  a: 192.0.2.1:7471
#  b: 192.0.2.2
#  c: "[2001:db8::3]:7471"
#  gpu[001-128]:
#  io[1-4]: io[1-4]-mgmt

# How long channels wait for an absent node.
#peer_timeout_s: 60

# How long SIGTERM waits for data that is still on its way.
#drain_timeout_s: 5

# error, warning, info or debug.
#log_level: info

# Who may manage the daemon, besides root and the daemon's user. By default nobody.
#admin_group: 27

# Never sleep. This lowers latency, and takes a whole core.
#busy_poll: false

# Saves apps a fence for each message, but briefly interrupts every core that runs an app of
# any user. Turn it off where compute threads must not be disturbed. It needs a restart.
#membarrier: true

# Pins the daemon's loop to one CPU. By default it is not pinned.
#cpu: 3

# Unacknowledged bytes on each link. More fills a long or fast wire; less keeps small messages from
# waiting behind bulk data.
#link_inflight: 2M

# By default any device is used.
#rdma:
#  device: mlx5_0
#  tos: 0

# The default budget is a quarter of RAM, or about half of the cgroup's memory limit if that is less.
#memory:
#  budget: 4G
#  max_window: 4M               # how far a ring grows by itself
#  protection_domain: device    # or peer
#  regions: shared              # or dedicated
#  huge_pages: false            # needs the kernel's shmem_enabled to be advise

# Serves Prometheus metrics at http://ADDRESS/metrics, to anyone who can connect. It is off by
# default. A port alone means every address.
#metrics:
#  listen: 127.0.0.1:9471
#  per_user: false              # also each uid's memory and traffic

# What each user may hold on this node. The default for memory is half the budget. Users and groups
# are names or numbers, and by default none has an entry.
#limits:
#  default:
#    memory: 2G
#    channels: 100000
#    ports: 10000
#    clients: 2048
#    weight: 1                  # its share of a busy link, from 1 to 1000
#    rate: 0                    # bytes a second, like 100M; 0 is no cap
#  users:
#    1042: {memory: 3G, weight: 4}
#  groups:
#    100: {rate: 100M}
