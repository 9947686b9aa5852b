  guards:
    onlineP99:
      max: 50ms
      prometheus:
        query: histogram_quantile(0.99, sum by (le) (rate(task_update_seconds_bucket[5s])))
