# For `promtool test rules`. Two web nodes serve the same counters.
rule_files: [../../deploy/prometheus-rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'uptake_calls_total{instance="a",project="p",server="s",tool="put",status="ok"}', values: 0+10x30 }
      - { series: 'uptake_calls_total{instance="b",project="p",server="s",tool="put",status="ok"}', values: 0+10x30 }
      - { series: 'uptake_calls_total{instance="a",project="p",server="s",tool="put",status="tool_error"}', values: 0+2x30 }
      - { series: 'uptake_calls_total{instance="a",project="p",server="s",tool="get",status="ok"}', values: 0+100x30 }
      - { series: 'uptake_calls_total{instance="a",project="p",server="s",tool="get",status="tool_error"}', values: 0+2x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: McpToolIsFailing
        exp_alerts:
          - exp_labels: { severity: page, project: p, server: s, tool: put }
            exp_annotations: { summary: "Over 10% of the calls of put on s fail" }
