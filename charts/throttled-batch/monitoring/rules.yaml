groups:
  - name: throttled-batch
    rules:
      - alert: ThrottledBatchHalted
        expr: max by (namespace, batch, reason) (throttledbatch_phase{job="throttled-batch", phase="Halted", reason!="Killed"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} halted: {{ $labels.reason }}"
      - alert: ThrottledBatchKilled
        expr: max by (namespace, batch) (throttledbatch_phase{job="throttled-batch", phase="Halted", reason="Killed"})
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} was killed"
      # Not an unbroken pause: a batch that keeps tripping a guard runs for moments in between.
      - alert: ThrottledBatchPausedLong
        expr: count_over_time((max by (namespace, batch) (throttledbatch_phase{job="throttled-batch", phase="Paused"}))[20m:1m]) >= 15
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} was paused for 15 of the last 20 minutes"
      - alert: ThrottledBatchPendingLong
        expr: max by (namespace, batch) (throttledbatch_phase{job="throttled-batch", phase="Pending"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} has been pending for 30 minutes"
      - alert: ThrottledBatchGuardsDegraded
        expr: max by (namespace, batch) (throttledbatch_guards_degraded{job="throttled-batch"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} runs without some of its guards"
      - alert: ThrottledBatchOverdue
        expr: >-
          max by (namespace, batch) (time() - throttledbatch_planned_finish_timestamp_seconds{job="throttled-batch"}) > 3600
          and on (namespace, batch) throttledbatch_phase{job="throttled-batch", phase!~"Completed|Aborted|Scheduled|Suspended|Halted"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.batch }} is over an hour past its planned end"
      - alert: ThrottledBatchHistoryListHigh
        expr: max by (namespace, batch) (throttledbatch_signal{job="throttled-batch", signal="historyListLength"}) > 500
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The history list is over 500 beside {{ $labels.namespace }}/{{ $labels.batch }}"
      - alert: ThrottledBatchNotificationsFailing
        expr: max by (namespace, batch) (throttledbatch_notices_failing{job="throttled-batch"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A receiver has not been told of the halt of {{ $labels.namespace }}/{{ $labels.batch }}"
      - alert: ThrottledBatchOperatorDown
        expr: absent(throttledbatch_leader{job="throttled-batch"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so every batch stands still
