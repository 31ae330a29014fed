# Example alert rules for the series on /metrics. Check them with `promtool check rules`.
# Every web node serves the same counters, so each rule first takes the greatest.
groups:
  - name: uptake
    rules:
      - record: uptake:calls:rate5m
        expr: max by (project, server, tool, status) (rate(uptake_calls_total[5m]))

      - alert: McpToolIsFailing
        expr: |
          sum by (project, server, tool) (uptake:calls:rate5m{status!="ok"})
            / sum by (project, server, tool) (uptake:calls:rate5m) > 0.1
          and sum by (project, server, tool) (uptake:calls:rate5m) > 0.1
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "Over 10% of the calls of {{ $labels.tool }} on {{ $labels.server }} fail"

      - alert: McpToolIsSlow
        expr: |
          histogram_quantile(0.95,
            max by (project, server, tool, le) (rate(uptake_call_duration_seconds_bucket[10m]))) > 5
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "The p95 of {{ $labels.tool }} on {{ $labels.server }} is over 5 seconds"

      - alert: McpReleaseFailed
        expr: max by (project, server, version) (uptake_release_verdict{verdict="fail"}) == 1
        labels: { severity: page }
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.server }} is worse than the one before"

      - alert: McpGateFails
        expr: max by (project, check) (uptake_check_verdict{verdict="fail"}) == 1
        labels: { severity: ticket }
        annotations:
          summary: "The check {{ $labels.check }} fails in {{ $labels.project }}"

      - alert: UptakeCannotCountCalls
        expr: max by (project) (uptake_calls_fresh) == 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The call counters of {{ $labels.project }} stand still, so the rules above are blind"
