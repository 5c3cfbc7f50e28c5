# Alerts on Tocsin itself. Send them to your pager: a Tocsin that is down cannot tell you.
# Every API process reports the whole installation's figures, so they are joined with max, not sum.
groups:
  - name: tocsin
    rules:
      - alert: TocsinDown
        expr: absent(tocsin_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Tocsin API is giving metrics
          description: The API is down, cannot reach Redis, or refuses the token. Run `tocsin doctor`.

      - alert: TocsinRefusingAlerts
        expr: max by (job) (increase(tocsin_intake_refusals_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Tocsin refuses new alerts, because Redis is nearly full
          description: Raise maxmemory, or run `tocsin incidents purge --older-than AGE`.

      - alert: TocsinNoWorkers
        expr: max by (job) (tocsin_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Tocsin worker is running
          description: Incidents are stored, and will wait until a worker starts.

      - alert: TocsinQueueStalled
        expr: max by (job, lane) (tocsin_queue_age_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An incident in the {{ $labels.lane }} lane has waited {{ $value | humanizeDuration }}"
          description: Add workers, or raise workers.concurrency.

      - alert: TocsinWorkersKeepDying
        expr: max by (job) (changes(tocsin_takeovers_total[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Incidents were taken from lost workers three times in half an hour
          description: Look for out-of-memory kills, and for breaks between the workers and Redis.

      - alert: TocsinInvestigationsFailing
        expr: max by (job) (increase(tocsin_incident_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An investigation failed
          description: The console lists them at /?status=failed, each with its error.

      - alert: TocsinModelFailing
        expr: |
          sum by (job, model) (max by (job, model, tier, route, state) (
            increase(tocsin_model_calls_total{purpose="live", state=~"rejected|unanswered"}[15m])))
          /
          sum by (job, model) (max by (job, model, tier, route, state) (
            increase(tocsin_model_calls_total{purpose="live"}[15m])))
          > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.model }} fail"
          description: Reports come from the other model, or from code. Run `tocsin doctor`.

      - alert: TocsinBudgetNearlySpent
        expr: max by (job, unit) (tocsin_budget_held / (tocsin_budget_cap > 0)) > 0.7
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of today's cap in {{ $labels.unit }} is used"
          description: By default, from 80% on only high-risk incidents get a model.

      - alert: TocsinReviewsWaiting
        expr: max by (job) (tocsin_reviews_waiting) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: Reviews have been waiting for four hours without a break
          description: The console lists them at /?status=waiting.
