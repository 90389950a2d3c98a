about: "The IntSight paper's second experiment: three flows grow slowly until s3 towards s5 overflows"
duration: 60s
topology:
  kind: links
  nodes: 7
  hosts_per_node: 2
  speed: 100Mbit/s
  queue: 1125
  links:
    - between: [s1, s2]
    - between: [s2, s4]
    - between: [s4, s6]
    - between: [s6, s7]
    - between: [s7, s5]
    - between: [s5, s3]
    - between: [s3, s1]
traffic:
  - {from: h1, to: h14, rate: 30Mbit/s, size: 1481}
  - {from: h7, to: h11, rate: 30Mbit/s, size: 1481}
  - {from: h2, to: h9, rate: 20Mbit/s, size: 1481, bursts: [{start: 10s, end: 50s, rate: 30Mbit/s, shape: cosine}]}
  - {from: h5, to: h9, rate: 15Mbit/s, size: 1481, bursts: [{start: 15s, end: 45s, rate: 30Mbit/s, shape: cosine}]}
  - {from: h6, to: h13, rate: 10Mbit/s, size: 1481, bursts: [{start: 20s, end: 40s, rate: 30Mbit/s, shape: cosine}]}
slos:
  - name: h1-h14
    match: {src: 10.0.1.1, dst: 10.0.7.14}
    bandwidth: 20Mbit/s
    loss: 0%
