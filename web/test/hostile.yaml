about: a burst in a network whose names are markup
duration: 6s
topology:
  kind: links
  speed: 20Mbit/s
  extra_nodes: [left, "<script>", "</script><img src=x onerror=alert(1)>"]
  links:
    - {between: [left, "<script>"]}
    - {between: ["<script>", "</script><img src=x onerror=alert(1)>"]}
hosts:
  - {name: web, at: left, address: 10.1.0.1}
  - {name: "<!--<script>", at: "<script>", address: 10.2.0.1}
  - {name: checkout, at: "</script><img src=x onerror=alert(1)>", address: 10.3.0.1, proto: tcp, port: 443}
  - {name: archive, at: "</script><img src=x onerror=alert(1)>", address: 10.3.0.2, proto: tcp, port: 873}
traffic:
  - {from: web, to: checkout, rate: 5Mbit/s}
  - {from: "<!--<script>", to: archive, rate: 1Mbit/s, bursts: [{start: 3s, end: 3.5s, rate: 19Mbit/s}]}
slos:
  - {name: "longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglong<b>shop</b>", match: {dport: 443}, latency: {p95: 20ms}}
