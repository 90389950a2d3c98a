about: a shop on four leaves and two spines, whose backup job is about to burst
duration: 10s
topology:
  kind: leaf-spine
  leaves: 4
  spines: 2
  speed: 100Mbit/s
  # A slow way round, which no route takes until a path change is injected.
  extra_nodes: [{name: firewall, latency: 30ms}]
  links:
    - {between: [leaf1, firewall], cost: 10}
    - {between: [firewall, leaf3], cost: 10}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: search, at: leaf2, address: 10.2.0.1, proto: tcp, port: 9200}
  - {name: backup, at: leaf2, address: 10.2.0.2}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049, speed: 200Mbit/s}
  - {name: archive, at: leaf3, address: 10.3.0.3, proto: tcp, port: 873}
  - {name: db, at: leaf4, address: 10.4.0.1, proto: tcp, port: 5432}
  - {name: analytics, at: leaf4, address: 10.4.0.2}
traffic:
  - {from: web, to: checkout, rate: 12Mbit/s, connections: 16, pattern: poisson}
  - {from: web, to: search, rate: 4Mbit/s, connections: 4, pattern: poisson}
  - {from: checkout, to: db, rate: 4Mbit/s, connections: 4, pattern: poisson}
  # The largest flow is innocent.
  - {from: analytics, to: storage, rate: 60Mbit/s, connections: 8}
  - {from: backup, to: archive, rate: 2Mbit/s, bursts: [{start: 4s, end: 4.9s, rate: 78Mbit/s}]}
slos:
  - {name: checkout, match: {dst: 10.3.0.1, proto: tcp, dport: 443}, latency: {p99: 20ms}, loss: 1%}
  - {name: search, match: {dst: 10.2.0.1, proto: tcp, dport: 9200}, latency: {p95: 20ms}, loss: 1%}
  - {name: db, match: {dst: 10.4.0.1, proto: tcp, dport: 5432}, latency: {p95: 10ms}, loss: 1%}
