# For `promtool test rules`. Series have a sample a minute. In each group, the stream of job
# `askwise` is in trouble, and the other jobs are near misses that must stay quiet.
rule_files: [../../docker/prometheus/alerts.yml]
tests:
  - name: the oracle stops after 10 minutes, and is back after an hour
    interval: 1m
    input_series:
      - { series: 'askwise_pending_queries{job="askwise", instance="a"}', values: 7x90 }
      - { series: 'askwise_pending_queries{job="askwise", instance="b"}', values: 7x90 }
      - { series: 'askwise_oracle_latency_seconds_count{job="askwise", instance="a"}', values: 0+1x10 10x49 11+1x30 }
      - { series: 'askwise_oracle_latency_seconds_count{job="askwise", instance="b"}', values: 0x90 }
      - { series: 'askwise_pending_queries{job="askwise-idle"}', values: 0x90 }
      - { series: 'askwise_oracle_latency_seconds_count{job="askwise-idle"}', values: 5x90 }
    alert_rule_test:
      - { eval_time: 40m, alertname: AskwiseOracleStalled, exp_alerts: [] }
      - eval_time: 50m
        alertname: AskwiseOracleStalled
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: 7 queries are pending, and none is being answered" }
      - { eval_time: 65m, alertname: AskwiseOracleStalled, exp_alerts: [] }

  - name: nothing is asked, though every limit has room
    interval: 1m
    input_series:
      - { series: 'askwise_budget_left_queries{job="askwise", limit="5%"}', values: 300x60 }
      - { series: 'askwise_instances_total{job="askwise"}', values: 0+100x60 }
      - { series: 'askwise_queries_total{job="askwise"}', values: 9x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-cascade", limit="100%"}', values: 300x60 }
      - { series: 'askwise_instances_total{job="askwise-cascade"}', values: 0+1x60 }
      - { series: 'askwise_queries_total{job="askwise-cascade"}', values: 9x60 }
      - { series: 'askwise_agreement{job="askwise-cascade", bound="target"}', values: 0.9x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-spent", limit="5%"}', values: 300x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-spent", limit="5000"}', values: 0x60 }
      - { series: 'askwise_instances_total{job="askwise-spent"}', values: 0+100x60 }
      - { series: 'askwise_queries_total{job="askwise-spent"}', values: 5000x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-idle", limit="200/hour"}', values: 200x60 }
      - { series: 'askwise_instances_total{job="askwise-idle"}', values: 50x60 }
      - { series: 'askwise_queries_total{job="askwise-idle"}', values: 9x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-slow", limit="10/day"}', values: 9x60 }
      - { series: 'askwise_instances_total{job="askwise-slow"}', values: 0+100x60 }
      - { series: 'askwise_queries_total{job="askwise-slow"}', values: 1x60 }
    alert_rule_test:
      - { eval_time: 25m, alertname: AskwiseBudgetUnspent, exp_alerts: [] }
      - eval_time: 45m
        alertname: AskwiseBudgetUnspent
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the budget allows 300 queries that are not being asked" }

  - name: a slow oracle keeps the pending slots full
    interval: 1m
    input_series:
      - { series: 'askwise_budget_left_queries{job="askwise", limit="5%"}', values: 1000x60 }
      - { series: 'askwise_instances_total{job="askwise"}', values: 0+100x60 }
      - { series: 'askwise_queries_total{job="askwise"}', values: 0+1x60 }
      - { series: 'askwise_pending_queries{job="askwise"}', values: 999x60 }
      - { series: 'askwise_max_pending_queries{job="askwise"}', values: 1000x60 }
      - { series: 'askwise_budget_left_queries{job="askwise-paced", limit="1440/day"}', values: 1440-1x60 }
      - { series: 'askwise_instances_total{job="askwise-paced"}', values: 0+100x60 }
      - { series: 'askwise_queries_total{job="askwise-paced"}', values: 0+1x60 }
      - { series: 'askwise_pending_queries{job="askwise-paced"}', values: 3x60 }
      - { series: 'askwise_max_pending_queries{job="askwise-paced"}', values: 1000x60 }
    alert_rule_test:
      - eval_time: 45m
        alertname: AskwiseBudgetUnspent
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the budget allows 1000 queries that are not being asked" }

  - name: the budget is short of the agreement for half an hour, which takes longer to recover
    interval: 1m
    input_series:
      - { series: 'askwise_cascade_instances{job="askwise", fate="no-budget"}', values: 0x9 0+50x30 1500x50 }
      - { series: 'askwise_agreement{job="askwise", bound="estimate"}', values: 0.92x14 0.85x50 0.91x25 }
      - { series: 'askwise_agreement{job="askwise", bound="target"}', values: 0.9x90 }
      - { series: 'askwise_cascade_instances{job="askwise-paid", fate="no-budget"}', values: 70x90 }
      - { series: 'askwise_cascade_instances{job="askwise-paid", fate="model"}', values: 0+50x90 }
      - { series: 'askwise_agreement{job="askwise-paid", bound="estimate"}', values: 0.91x90 }
      - { series: 'askwise_agreement{job="askwise-paid", bound="low"}', values: 0.89x90 }
      - { series: 'askwise_agreement{job="askwise-paid", bound="target"}', values: 0.9x90 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseAgreementUnpaid, exp_alerts: [] }
      - eval_time: 15m
        alertname: AskwiseAgreementUnpaid
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the budget cannot pay for the agreement, so the model's labels go out" }
      - { eval_time: 60m, alertname: AskwiseAgreementUnpaid, exp_alerts: [] }
      - { eval_time: 40m, alertname: AskwiseAgreementMissed, exp_alerts: [] }
      - eval_time: 50m
        alertname: AskwiseAgreementMissed
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: only 85% of the final label sets are the oracle's" }
      - { eval_time: 70m, alertname: AskwiseAgreementMissed, exp_alerts: [] }

  - name: the backlog grows for half an hour, and then drains
    interval: 1m
    input_series:
      - { series: 'askwise_consumer_lag_records{job="askwise", topic="instances"}', values: 0+200x30 5900-100x30 }
      - { series: 'askwise_consumer_lag_records{job="askwise", topic="labels"}', values: 0+1x60 }
      - { series: 'askwise_consumer_lag_records{job="askwise-steady", topic="instances"}', values: 5000x60 }
    alert_rule_test:
      - { eval_time: 10m, alertname: AskwiseLagGrowing, exp_alerts: [] }
      - eval_time: 25m
        alertname: AskwiseLagGrowing
        exp_alerts:
          - exp_labels: { job: askwise, topic: instances, severity: warning }
            exp_annotations: { summary: "askwise: the backlog of instances keeps growing" }
      - { eval_time: 45m, alertname: AskwiseLagGrowing, exp_alerts: [] }

  - name: one dead letter, and a restart that resets an old count
    interval: 1m
    input_series:
      - { series: 'askwise_dead_letters_total{job="askwise", reason="invalid_json"}', values: 0x9 1x30 }
      - { series: 'askwise_dead_letters_total{job="askwise", reason="unknown_id"}', values: 4x9 0x30 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseDeadLetters, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseDeadLetters
        exp_alerts:
          - exp_labels: { job: askwise, reason: invalid_json, severity: warning }
            exp_annotations: { summary: "askwise: new dead letters, for the reason invalid_json" }
      - { eval_time: 30m, alertname: AskwiseDeadLetters, exp_alerts: [] }

  - name: a is unreachable, b is never ready, and c restarts
    interval: 1m
    input_series:
      - { series: 'up{job="askwise", instance="a"}', values: 1x4 0x20 }
      - { series: 'up{job="askwise", instance="b"}', values: 1x25 }
      - { series: 'askwise_ready{job="askwise", instance="b"}', values: 1x4 0x20 }
      - { series: 'up{job="askwise", instance="c"}', values: 1x9 0 0 1x13 }
      - { series: 'up{job="database", instance="d"}', values: 0x25 }
    alert_rule_test:
      - { eval_time: 8m, alertname: AskwiseWorkerDown, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseWorkerDown
        exp_alerts:
          - exp_labels: { job: askwise, instance: a, severity: warning }
            exp_annotations: { summary: "askwise: worker a is unreachable or not ready" }
          - exp_labels: { job: askwise, instance: b, severity: warning }
            exp_annotations: { summary: "askwise: worker b is unreachable or not ready" }

  - name: one container of two stops, and another stream's is replaced
    interval: 1m
    input_series:
      - { series: 'up{job="askwise", instance="a"}', values: 1x90 }
      - { series: 'up{job="askwise", instance="b"}', values: 1x40 stale }
      - { series: 'up{job="askwise-upgraded", instance="old"}', values: 1x40 stale }
      - { series: 'up{job="askwise-upgraded", instance="new"}', values: _x40 1x50 }
    alert_rule_test:
      - { eval_time: 43m, alertname: AskwiseWorkerGone, exp_alerts: [] }
      - eval_time: 50m
        alertname: AskwiseWorkerGone
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: there are fewer workers than half an hour ago" }
      - { eval_time: 80m, alertname: AskwiseWorkerGone, exp_alerts: [] }

  - name: a stream's last worker stops
    interval: 1m
    input_series:
      - { series: 'askwise_ready{job="askwise", instance="a"}', values: 1x10 stale }
      - { series: 'askwise_ready{job="askwise-half", instance="a"}', values: 0x20 }
      - { series: 'askwise_ready{job="askwise-half", instance="b"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 12m, alertname: AskwiseNoWorker, exp_alerts: [] }
      - eval_time: 15m
        alertname: AskwiseNoWorker
        exp_alerts:
          - exp_labels: { job: askwise, severity: critical }
            exp_annotations: { summary: "askwise: no worker is serving" }

  - name: no worker was ever seen
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: AskwiseNoWorker
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "askwise: no worker is serving" }

  - name: a change is found after 10 minutes, and a worker restarts after 80
    interval: 1m
    input_series:
      - { series: 'askwise_last_drift_timestamp_seconds{job="askwise"}', values: 0x9 600x69 0 0 600x20 }
      - { series: 'askwise_last_drift_timestamp_seconds{job="askwise-steady"}', values: 0x100 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseDrift, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseDrift
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the stream has changed, and the model's error has risen" }
      - { eval_time: 85m, alertname: AskwiseDrift, exp_alerts: [] }

  - name: a change in one label is found after 10 minutes
    interval: 1m
    input_series:
      - { series: 'askwise_label_drift_timestamp_seconds{job="askwise", label="spam"}', values: _x10 600x90 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseLabelDrift, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseLabelDrift
        exp_alerts:
          - exp_labels: { job: askwise, label: spam, severity: warning }
            exp_annotations: { summary: "askwise: the label spam has changed its meaning" }
      - { eval_time: 85m, alertname: AskwiseLabelDrift, exp_alerts: [] }

  - name: training fails on a for half an hour, and hangs on b
    interval: 1m
    input_series:
      - { series: 'askwise_training_failing{job="askwise", instance="a"}', values: 0x9 1x30 0x30 }
      - { series: 'askwise_model_lag_answers{job="askwise", instance="b"}', values: 0x9 1+1x60 }
      - { series: 'askwise_model_version{job="askwise", instance="b"}', values: 50x70 }
      - { series: 'askwise_training_failing{job="askwise-mended", instance="c"}', values: 0x9 1x3 0x60 }
      - { series: 'askwise_model_lag_answers{job="askwise-busy", instance="d"}', values: 5x70 }
      - { series: 'askwise_model_version{job="askwise-busy", instance="d"}', values: 0+9x70 }
      - { series: 'askwise_model_lag_answers{job="askwise-idle", instance="e"}', values: 0x70 }
      - { series: 'askwise_model_version{job="askwise-idle", instance="e"}', values: 50x70 }
    alert_rule_test:
      - { eval_time: 15m, alertname: AskwiseModelFrozen, exp_alerts: [] }
      - eval_time: 25m
        alertname: AskwiseModelFrozen
        exp_alerts:
          - exp_labels: { job: askwise, instance: a, severity: warning }
            exp_annotations: { summary: "askwise: the model of worker a has stopped learning" }
      - eval_time: 50m
        alertname: AskwiseModelFrozen
        exp_alerts:
          - exp_labels: { job: askwise, instance: b, severity: warning }
            exp_annotations: { summary: "askwise: the model of worker b has stopped learning" }

  - name: one error of the model, and a restart that resets an old count
    interval: 1m
    input_series:
      - { series: 'askwise_model_errors_total{job="askwise"}', values: 0x9 1x30 }
      - { series: 'askwise_model_errors_total{job="askwise-restarted"}', values: 4x9 0x30 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseModelErrors, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseModelErrors
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the model or the strategy has raised an error or returned NaN" }
      - { eval_time: 30m, alertname: AskwiseModelErrors, exp_alerts: [] }

  - name: a third answer is set aside after 10 minutes, and another stream's worker restarts
    interval: 1m
    input_series:
      - { series: 'askwise_set_aside_answers{job="askwise"}', values: 2x9 3x80 }
      - { series: 'askwise_set_aside_answers{job="askwise-restarted"}', values: 2x5 NaN NaN 2x80 }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseAnswersSetAside, exp_alerts: [] }
      - eval_time: 11m
        alertname: AskwiseAnswersSetAside
        exp_alerts:
          - exp_labels: { job: askwise, severity: warning }
            exp_annotations: { summary: "askwise: the answers that are set aside have risen to 3" }
      - { eval_time: 75m, alertname: AskwiseAnswersSetAside, exp_alerts: [] }

  - name: an annotator is suspected after 10 minutes, and the answers are retracted after 30
    interval: 1m
    input_series:
      - { series: 'askwise_suspect_since_timestamp_seconds{job="askwise", annotator="bob"}', values: _x10 300x20 stale }
    alert_rule_test:
      - { eval_time: 9m, alertname: AskwiseSuspectAnnotator, exp_alerts: [] }
      - eval_time: 12m
        alertname: AskwiseSuspectAnnotator
        exp_alerts:
          - exp_labels: { job: askwise, annotator: bob, severity: warning }
            exp_annotations:
              summary: "askwise: the recent answers of bob fit badly"
              description: "`askwise status` gives the `askwise retract --annotator ... --since ...` command that takes them back."
      - { eval_time: 33m, alertname: AskwiseSuspectAnnotator, exp_alerts: [] }
