# Counters belong to a replica, and are summed. Gauges are read from the Redis that the replicas
# share, so each reports the whole and they take `max`.
groups:
  - name: demur-recording
    rules:
      - record: model_status:demur_decisions:rate5m
        expr: sum by (job, model, status) (rate(demur_decisions_total[5m]))

      - record: model:demur_delegation:ratio_rate5m
        expr: |
          sum by (job, model) (model_status:demur_decisions:rate5m{status="deferred"})
          / (sum by (job, model) (model_status:demur_decisions:rate5m) > 0)

      - record: model_le:demur_predict_seconds_bucket:rate5m
        expr: sum by (job, model, le) (rate(demur_predict_seconds_bucket[5m]))

      - record: code:demur_request_errors:rate5m
        expr: sum by (job, code) (rate(demur_request_errors_total[5m]))

      - record: model:demur_verdicts:per_hour
        expr: 4 * max by (job, model) (delta(demur_verdicts_given[15m]))

      - record: model_alarm:demur_alarm:max
        expr: max by (job, model, alarm) (demur_alarm)
