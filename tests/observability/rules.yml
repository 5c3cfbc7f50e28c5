# For `promtool test rules`: each alert fires on the trouble it names, and none on a healthy day.
rule_files: [../../infra/deploy/prometheus/rules.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'tocsin_workers{job="t"}', values: 2x20}
      - {series: 'tocsin_queue_age_seconds{job="t",lane="low"}', values: 3x20}
      - {series: 'tocsin_takeovers_total{job="t"}', values: 0x9 40x10}
      - {series: 'tocsin_incident_failures_total{job="t"}', values: 5x20}
      - {series: 'tocsin_intake_refusals_total{job="t"}', values: 7x20}
      - {series: 'tocsin_model_calls_total{job="t",purpose="live",state="answered"}', values: 0+9x20}
      - {series: 'tocsin_model_calls_total{job="t",purpose="live",state="rejected"}', values: 0+1x20}
      - {series: 'tocsin_budget_held{job="t",unit="usd"}', values: 5x20}
      - {series: 'tocsin_budget_cap{job="t",unit="usd"}', values: 25x20}
      - {series: 'tocsin_reviews_waiting{job="t"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: down
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TocsinDown"}', value: 1}]

  - name: in trouble
    interval: 1m
    input_series:
      - {series: 'tocsin_workers{job="t",instance="a"}', values: 0x250}
      - {series: 'tocsin_workers{job="t",instance="b"}', values: 0x250}
      - {series: 'tocsin_queue_age_seconds{job="t",lane="low"}', values: 0+60x250}
      - {series: 'tocsin_takeovers_total{job="t"}', values: 0+1x250}
      - {series: 'tocsin_incident_failures_total{job="t"}', values: 0x244 1x5}
      - {series: 'tocsin_intake_refusals_total{job="t"}', values: 0x247 3x2}
      - {series: 'tocsin_model_calls_total{job="t",purpose="live",state="answered"}', values: 0+1x250}
      - {series: 'tocsin_model_calls_total{job="t",purpose="live",state="rejected"}', values: 0+9x250}
      - {series: 'tocsin_budget_held{job="t",unit="usd"}', values: 18x250}
      - {series: 'tocsin_budget_cap{job="t",unit="usd"}', values: 25x250}
      - {series: 'tocsin_reviews_waiting{job="t"}', values: 1x250}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 250m
        exp_samples:
          - {labels: '{alertname="TocsinRefusingAlerts"}', value: 1}
          - {labels: '{alertname="TocsinNoWorkers"}', value: 1}
          - {labels: '{alertname="TocsinQueueStalled"}', value: 1}
          - {labels: '{alertname="TocsinWorkersKeepDying"}', value: 1}
          - {labels: '{alertname="TocsinInvestigationsFailing"}', value: 1}
          - {labels: '{alertname="TocsinModelFailing"}', value: 1}
          - {labels: '{alertname="TocsinBudgetNearlySpent"}', value: 1}
          - {labels: '{alertname="TocsinReviewsWaiting"}', value: 1}
