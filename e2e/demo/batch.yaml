apiVersion: throttledbatch.io/v1alpha1
kind: ThrottledBatch
metadata:
  name: archive-overdue-tasks
spec:
  database:
    secretRef: {name: tasks-db}
  params:
    cutoff: NOW() - INTERVAL 90 DAY
  task:
    table: t_task_item
    where: status = 'PENDING' AND modified_at < :cutoff
    update:
      set: status = 'ARCHIVED', modified_at = :batch_ts, n = n + 1
  budget:
    rowsPerSecond: 6000
    maxChunkRows: 500
  shards: 8
