# One file serves the collector and every agent; docs/config.md has all the keys.
# A line with no space after its "#" is an example: remove the "#" to use it.
# Every user can read this file, so name secrets by their files.

serve:
  listen: [":32766"]
  http: 127.0.0.1:8470
  keep: 30d
  max_size: 10GB
# Telemetry is not authenticated. Hear it only from the networks of your nodes.
#  allow: [192.0.2.0/24]

# Names make the answers readable.
#nodes:
#  - {id: 101, name: leaf1, address: 192.0.2.101}
#hosts:
#  - {name: checkout, net: 10.3.0.1}

# Without objectives, hopsight still finds drops, loops and lasting contention.
#slos:
#  - name: checkout
#    match: {dst: 10.3.0.1, proto: tcp, dport: 443}
#    latency: {p99: 5ms}
#    loss: 1%

# Who is paged: see docs/alerts.md.
#alerts:
#  alertmanagers: [{url: "http://192.0.2.5:9093"}]

# For Linux routers: see docs/agent.md. Postcards change no packet.
# An agent takes the only entry, or the one with its host's name.
#agent:
#  collector: 192.0.2.10:32766
#  mode: postcards
#  watch: [{dst: 10.3.0.1}]
#  nodes:
#    - {node: leaf1, edge: [eth0], core: [eth1]}
