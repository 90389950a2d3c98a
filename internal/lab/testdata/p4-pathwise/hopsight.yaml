nodes:
  - id: 1
    name: s1
    address: 198.18.0.1
    ports:
      - id: 1
        name: eth1
        speed: 1Mbit/s
        neighbour: h1
      - id: 2
        name: eth2
        speed: 1Mbit/s
        neighbour: h2
      - id: 3
        name: eth3
        speed: 1Mbit/s
        neighbour: s2
  - id: 2
    name: s2
    address: 198.18.0.2
    ports:
      - id: 1
        name: eth1
        speed: 1Mbit/s
        neighbour: h3
      - id: 2
        name: eth2
        speed: 1Mbit/s
        neighbour: h4
      - id: 3
        name: eth3
        speed: 1Mbit/s
        neighbour: s1
      - id: 4
        name: eth4
        speed: 1Mbit/s
        neighbour: s3
  - id: 3
    name: s3
    address: 198.18.0.3
    ports:
      - id: 1
        name: eth1
        speed: 1Mbit/s
        neighbour: h5
      - id: 2
        name: eth2
        speed: 1Mbit/s
        neighbour: h6
      - id: 3
        name: eth3
        speed: 1Mbit/s
        neighbour: s2
      - id: 4
        name: eth4
        speed: 1Mbit/s
        neighbour: s4
  - id: 4
    name: s4
    address: 198.18.0.4
    ports:
      - id: 1
        name: eth1
        speed: 1Mbit/s
        neighbour: h7
      - id: 2
        name: eth2
        speed: 1Mbit/s
        neighbour: h8
      - id: 3
        name: eth3
        speed: 1Mbit/s
        neighbour: s3
      - id: 4
        name: eth4
        speed: 1Mbit/s
        neighbour: s5
  - id: 5
    name: s5
    address: 198.18.0.5
    ports:
      - id: 1
        name: eth1
        speed: 1Mbit/s
        neighbour: h9
      - id: 2
        name: eth2
        speed: 1Mbit/s
        neighbour: h10
      - id: 3
        name: eth3
        speed: 1Mbit/s
        neighbour: s4
hosts:
  - name: h1
    net: 10.0.1.1
  - name: h2
    net: 10.0.1.2
  - name: h3
    net: 10.0.2.3
  - name: h4
    net: 10.0.2.4
  - name: h5
    net: 10.0.3.5
  - name: h6
    net: 10.0.3.6
  - name: h7
    net: 10.0.4.7
  - name: h8
    net: 10.0.4.8
  - name: h9
    net: 10.0.5.9
  - name: h10
    net: 10.0.5.10
slos:
  - name: h1-h10
    match: {src: 10.0.1.1, dst: 10.0.5.10}
    latency: {max: 200ms}
agent:
  collector: 198.19.0.1:32766
  mode: pathwise
  nodes:
    - node: s1
      edge: [eth1, eth2]
      core: [eth3]
      sinks: [10.0.1.1, 10.0.1.2]
      queues:
        - port: eth1
          rate: 1Mbit/s
          limit: 170352B
        - port: eth2
          rate: 1Mbit/s
          limit: 170352B
        - port: eth3
          rate: 1Mbit/s
          limit: 170352B
    - node: s2
      edge: [eth1, eth2]
      core: [eth3, eth4]
      sinks: [10.0.2.3, 10.0.2.4]
      queues:
        - port: eth1
          rate: 1Mbit/s
          limit: 170352B
        - port: eth2
          rate: 1Mbit/s
          limit: 170352B
        - port: eth3
          rate: 1Mbit/s
          limit: 170352B
        - port: eth4
          rate: 1Mbit/s
          limit: 170352B
    - node: s3
      edge: [eth1, eth2]
      core: [eth3, eth4]
      sinks: [10.0.3.5, 10.0.3.6]
      queues:
        - port: eth1
          rate: 1Mbit/s
          limit: 170352B
        - port: eth2
          rate: 1Mbit/s
          limit: 170352B
        - port: eth3
          rate: 1Mbit/s
          limit: 170352B
        - port: eth4
          rate: 1Mbit/s
          limit: 170352B
    - node: s4
      edge: [eth1, eth2]
      core: [eth3, eth4]
      sinks: [10.0.4.7, 10.0.4.8]
      queues:
        - port: eth1
          rate: 1Mbit/s
          limit: 170352B
        - port: eth2
          rate: 1Mbit/s
          limit: 170352B
        - port: eth3
          rate: 1Mbit/s
          limit: 170352B
        - port: eth4
          rate: 1Mbit/s
          limit: 170352B
    - node: s5
      edge: [eth1, eth2]
      core: [eth3]
      sinks: [10.0.5.9, 10.0.5.10]
      queues:
        - port: eth1
          rate: 1Mbit/s
          limit: 170352B
        - port: eth2
          rate: 1Mbit/s
          limit: 170352B
        - port: eth3
          rate: 1Mbit/s
          limit: 170352B
