about: A leaf-spine network in which nothing goes wrong
duration: 10s
topology: {kind: leaf-spine, leaves: 4, spines: 2, speed: 100Mbit/s, queue: 500}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: batch, at: leaf1, address: 10.1.0.2}
  - {name: search, at: leaf2, address: 10.2.0.1, proto: tcp, port: 9200}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
  - {name: db, at: leaf4, address: 10.4.0.1, proto: tcp, port: 5432}
traffic:
  - {from: web, to: checkout, rate: 6Mbit/s, connections: 8, pattern: poisson}
  - {from: web, to: search, rate: 4Mbit/s, connections: 4, lifetime: 500ms, pattern: poisson}
  - {from: checkout, to: db, rate: 4Mbit/s, connections: 4, pattern: poisson}
  - {from: batch, to: storage, rate: 20Mbit/s, connections: 4}
slos:
  - name: checkout
    match: {dst: 10.3.0.1, proto: tcp, dport: 443}
    latency: {p95: 20ms}
    loss: 1%
  - name: db
    match: {dst: 10.4.0.1, proto: tcp, dport: 5432}
    latency: {p95: 20ms}
    loss: 1%
