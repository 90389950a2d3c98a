about: "The IntSight paper's first experiment: a 100 ms burst from h6 to h9 fills s3 towards s4"
duration: 60s
topology: {kind: chain, nodes: 5, hosts_per_node: 2, speed: 100Mbit/s, queue: 1125}
traffic:
  - {from: h1, to: h10, rate: 15Mbit/s, size: 1481}
  - {from: h2, to: h3, rate: 15Mbit/s, size: 1481}
  - {from: h4, to: h7, rate: 15Mbit/s, size: 1481}
  - {from: h6, to: h7, rate: 15Mbit/s, size: 1481}
  - from: h6
    to: h9
    rate: 15Mbit/s
    size: 1481
    bursts: [{start: 30s, end: 30.1s, rate: 106.632Mbit/s}]
slos:
  - name: h1-h10
    match: {src: 10.0.1.1, dst: 10.0.5.10}
    latency: {max: 20ms}
