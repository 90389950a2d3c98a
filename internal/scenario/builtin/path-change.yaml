about: The link from s1 to s2 leaves the routes, and the long way round the ring is too slow
duration: 10s
topology: {kind: ring, nodes: 8, hosts_per_node: 1, speed: 100Mbit/s, latency: 4ms}
traffic:
  - {from: h1, to: h2, rate: 5Mbit/s, connections: 2, pattern: poisson}
  - {from: h8, to: h6, rate: 10Mbit/s}
  - {from: h5, to: h3, rate: 10Mbit/s}
slos:
  - name: h1-h2
    match: {src: 10.0.1.1, dst: 10.0.2.2}
    latency: {p95: 20ms}
faults:
  - {kind: path-change, at: s1, towards: s2, start: 5s, end: 8s}
