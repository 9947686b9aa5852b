  guards:
    onlineP99:
      max: 500ms # lax, since a shared disk can stall for a quarter of a second by itself
      prometheus:
        query: histogram_quantile(0.99, sum by (le) (rate(task_update_seconds_bucket[5s])))
