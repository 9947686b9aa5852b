# For `promtool test rules`. A case with no exp_alerts expects none.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="failed", phase="Halted", reason="BadRows"}'
        values: _x2 1x90
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="killed", phase="Halted", reason="Killed"}'
        values: _x2 1x90
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="paused", phase="Paused", reason="GuardBreached"}'
        values: 1x7 stale 1x90
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="late", phase="Running", reason="Running"}'
        values: 1x90
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="done", phase="Completed", reason="Completed"}'
        values: 1x90
      - series: 'throttledbatch_phase{job="tb", namespace="shop", batch="cut-off", phase="Pending", reason="DatabaseUnreachable"}'
        values: 1x90
      - series: 'throttledbatch_planned_finish_timestamp_seconds{job="tb", namespace="shop", batch="late"}'
        values: 600x90
      - series: 'throttledbatch_planned_finish_timestamp_seconds{job="tb", namespace="shop", batch="done"}'
        values: 600x90
      - series: 'throttledbatch_guards_degraded{job="tb", namespace="shop", batch="late"}'
        values: 1x90
      - series: 'throttledbatch_guards_degraded{job="tb", namespace="shop", batch="done"}'
        values: 0x90
      - series: 'throttledbatch_notices_failing{job="tb", namespace="shop", batch="failed"}'
        values: 1x90
      - series: 'throttledbatch_signal{job="tb", namespace="shop", batch="late", signal="historyListLength"}'
        values: 500x10 501x80
      - series: 'throttledbatch_leader{job="tb", pod="a"}'
        values: 1x30 stale
      - series: 'throttledbatch_leader{job="tb", pod="b"}'
        values: 0x90
    alert_rule_test:
      - {alertname: ThrottledBatchHalted, eval_time: 1m}
      - alertname: ThrottledBatchHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, batch: failed, reason: BadRows}
            exp_annotations: {summary: "shop/failed halted: BadRows"}
      - {alertname: ThrottledBatchKilled, eval_time: 1m}
      - alertname: ThrottledBatchKilled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, batch: killed}
            exp_annotations: {summary: "shop/killed was killed"}
      - {alertname: ThrottledBatchPausedLong, eval_time: 12m}
      - alertname: ThrottledBatchPausedLong
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: paused}
            exp_annotations: {summary: "shop/paused was paused for 15 of the last 20 minutes"}
      - {alertname: ThrottledBatchPendingLong, eval_time: 29m}
      - alertname: ThrottledBatchPendingLong
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: cut-off}
            exp_annotations: {summary: "shop/cut-off has been pending for 30 minutes"}
      - {alertname: ThrottledBatchGuardsDegraded, eval_time: 4m}
      - alertname: ThrottledBatchGuardsDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: late}
            exp_annotations: {summary: "shop/late runs without some of its guards"}
      - {alertname: ThrottledBatchOverdue, eval_time: 70m}
      - alertname: ThrottledBatchOverdue
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: late}
            exp_annotations: {summary: "shop/late is over an hour past its planned end"}
      - {alertname: ThrottledBatchHistoryListHigh, eval_time: 14m}
      - alertname: ThrottledBatchHistoryListHigh
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: late}
            exp_annotations: {summary: "The history list is over 500 beside shop/late"}
      - {alertname: ThrottledBatchNotificationsFailing, eval_time: 4m}
      - alertname: ThrottledBatchNotificationsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, batch: failed}
            exp_annotations: {summary: "A receiver has not been told of the halt of shop/failed"}
      - {alertname: ThrottledBatchOperatorDown, eval_time: 34m}
      - alertname: ThrottledBatchOperatorDown
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of the operator leads, so every batch stands still"}
