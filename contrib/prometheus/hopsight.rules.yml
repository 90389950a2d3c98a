# Example alert rules for a collector scraped as the job "hopsight". Incidents
# reach Alertmanager from hopsight itself, with their verdicts. These rules cover
# what it cannot send: slow burns, its own blindness, and its own absence.
groups:
  - name: hopsight-objectives
    rules:
      - alert: HopsightObjectiveBroken
        expr: hopsight_slo_state{state="broken"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slo }} has been broken for 2 minutes. Run: hopsight status"
      - alert: HopsightObjectiveUnknown
        expr: hopsight_slo_state{state="unknown"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slo }} has not been judged for 10 minutes. Run: hopsight doctor"
      # At this pace an hour uses 2% of a 30-day budget. The short range ends the alert soon after the burn.
      - alert: HopsightBudgetBurning
        expr: |
          rate(hopsight_slo_bad_packets_total[1h]) / rate(hopsight_slo_judged_packets_total[1h]) > 14.4 * (hopsight_slo_budget_ratio > 0)
          and
          rate(hopsight_slo_bad_packets_total[5m]) / rate(hopsight_slo_judged_packets_total[5m]) > 14.4 * hopsight_slo_budget_ratio
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.slo }}: {{ $value | humanizePercentage }} of the last hour's packets missed {{ $labels.target }}"

  - name: hopsight-collector
    rules:
      - alert: HopsightDown
        expr: up{job="hopsight"} == 0 or absent(up{job="hopsight"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The collector does not answer, so no incident will page anyone"
      - alert: HopsightSenderSilent
        expr: time() - hopsight_sender_last_heard_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "Nothing has come from node {{ $labels.node }} for 10 minutes"
      - alert: HopsightTelemetryLost
        expr: rate(hopsight_sender_lost_total[5m]) / (rate(hopsight_sender_lost_total[5m]) + rate(hopsight_sender_received_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reports from node {{ $labels.node }} do not arrive"
      - alert: HopsightOverloaded
        expr: rate(hopsight_kernel_drops_total[5m]) > 0 or rate(hopsight_datagrams_shed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The collector drops reports. Run: hopsight doctor"
      - alert: HopsightHistoryProblem
        expr: hopsight_history_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "History is incomplete. Run: hopsight doctor"
      - alert: HopsightExportFailing
        expr: hopsight_export_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The collector cannot write to {{ $labels.to }}"
      - alert: HopsightExportGaveUp
        expr: increase(hopsight_export_given_up_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Data for {{ $labels.to }} was given up ({{ $labels.reason }})"
