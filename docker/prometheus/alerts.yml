# docs/reference/metrics.md says what to do about each.
groups:
  - name: askwise
    rules:
      - alert: AskwiseOracleStalled
        expr: |
          max by (job) (askwise_pending_queries) > 0
          unless sum by (job) (increase(askwise_oracle_latency_seconds_count[5m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} queries are pending, and none is being answered"

      # A daily limit of 24 or fewer rightly goes an hour without a query. A cascade asks only what it needs.
      - alert: AskwiseBudgetUnspent
        expr: |
          min by (job) (askwise_budget_left_queries) > 24
          and sum by (job) (increase(askwise_instances_total[15m])) > 0
          and (
            sum by (job) (increase(askwise_queries_total[1h])) == 0
            or max by (job) (askwise_pending_queries / askwise_max_pending_queries) >= 0.9
          )
          unless on (job) askwise_agreement
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the budget allows {{ $value }} queries that are not being asked"

      - alert: AskwiseAgreementUnpaid
        expr: delta(max by (job) (askwise_cascade_instances{fate="no-budget"})[15m:1m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the budget cannot pay for the agreement, so the model's labels go out"

      - alert: AskwiseAgreementMissed
        expr: max by (job) (askwise_agreement{bound="estimate"}) < max by (job) (askwise_agreement{bound="target"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: only {{ $value | humanizePercentage }} of the final label sets are the oracle's"

      - alert: AskwiseLagGrowing
        expr: |
          sum by (job, topic) (askwise_consumer_lag_records) > 100
          and deriv(sum by (job, topic) (askwise_consumer_lag_records)[10m:30s]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the backlog of {{ $labels.topic }} keeps growing"

      - alert: AskwiseDeadLetters
        expr: sum by (job, reason) (increase(askwise_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: new dead letters, for the reason {{ $labels.reason }}"

      # The second part is for training that hangs, which raises nothing.
      - alert: AskwiseModelFrozen
        expr: |
          askwise_training_failing == 1
          or (min_over_time(askwise_model_lag_answers[20m]) > 0 and changes(askwise_model_version[20m]) == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the model of worker {{ $labels.instance }} has stopped learning"

      - alert: AskwiseModelErrors
        expr: sum by (job) (increase(askwise_model_errors_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the model or the strategy has raised an error or returned NaN"

      - alert: AskwiseAnswersSetAside
        expr: max by (job) (askwise_set_aside_answers) > min by (job) (min_over_time(askwise_set_aside_answers[1h]))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the answers that are set aside have risen to {{ $value }}"

      - alert: AskwiseWorkerDown
        expr: up{job=~"askwise.*"} == 0 or askwise_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: worker {{ $labels.instance }} is unreachable or not ready"

      # Service discovery forgets a container that has stopped, so it never shows as up == 0.
      - alert: AskwiseWorkerGone
        expr: count by (job) (up{job=~"askwise.*"}) < count by (job) (up offset 30m)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: there are fewer workers than half an hour ago"

      - alert: AskwiseNoWorker
        expr: |
          count by (job) (last_over_time(askwise_ready[1d])) unless count by (job) (askwise_ready == 1)
          or absent(last_over_time(askwise_ready[1d]))
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ or $labels.job "askwise" }}: no worker is serving'

      # By the journal's time, so that a restart neither repeats nor hides it.
      - alert: AskwiseDrift
        expr: time() - (max by (job) (askwise_last_drift_timestamp_seconds) > 0) < 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the stream has changed, and the model's error has risen"

      - alert: AskwiseLabelDrift
        expr: time() - max by (job, label) (askwise_label_drift_timestamp_seconds) < 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }}: the label {{ $labels.label }} has changed its meaning"

      # The name stays out of the command, because `status` quotes it for the shell.
      - alert: AskwiseSuspectAnnotator
        expr: min by (job, annotator) (askwise_suspect_since_timestamp_seconds)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }}: the recent answers of {{ or $labels.annotator "an unnamed annotator" }} fit badly'
          description: "`askwise status` gives the `askwise retract --annotator ... --since ...` command that takes them back."
