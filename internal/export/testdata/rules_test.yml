# For promtool test rules.
rule_files: [../../../contrib/prometheus/hopsight.rules.yml]
tests:
  - name: a burn fires, and a target within its budget or with none does not
    interval: 1m
    input_series:
      - {series: 'hopsight_slo_bad_packets_total{slo="a", target="loss < 1%"}', values: 0+200x70}
      - {series: 'hopsight_slo_judged_packets_total{slo="a", target="loss < 1%"}', values: 0+1000x70}
      - {series: 'hopsight_slo_budget_ratio{slo="a", target="loss < 1%"}', values: 0.01+0x70}
      - {series: 'hopsight_slo_bad_packets_total{slo="b", target="loss < 1%"}', values: 0+5x70}
      - {series: 'hopsight_slo_judged_packets_total{slo="b", target="loss < 1%"}', values: 0+1000x70}
      - {series: 'hopsight_slo_budget_ratio{slo="b", target="loss < 1%"}', values: 0.01+0x70}
      - {series: 'hopsight_slo_bad_packets_total{slo="b", target="no loss"}', values: 0+5x70}
      - {series: 'hopsight_slo_judged_packets_total{slo="b", target="no loss"}', values: 0+1000x70}
      - {series: 'hopsight_slo_budget_ratio{slo="b", target="no loss"}', values: 0+0x70}
    alert_rule_test:
      - alertname: HopsightBudgetBurning
        eval_time: 65m
        exp_alerts:
          - exp_labels: {slo: a, target: loss < 1%, severity: critical}
            exp_annotations: {summary: "a: 20% of the last hour's packets missed loss < 1%"}
  - name: a collector that is not scraped at all is down
    alert_rule_test:
      - alertname: HopsightDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: hopsight, severity: critical}
            exp_annotations: {summary: "The collector does not answer, so no incident will page anyone"}
