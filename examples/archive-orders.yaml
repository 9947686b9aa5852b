# Move orders closed before 2025 into a table made with CREATE TABLE … LIKE (MySQL).
apiVersion: throttledbatch.io/v1alpha1
kind: ThrottledBatch
metadata:
  name: archive-orders
spec:
  database:
    secretRef: {name: shop-db} # key url
  task:
    table: orders
    where: closed_at < '2025-01-01'
    archive:
      table: orders_archive
  budget:
    rowsPerSecond: 10000
  shards: 2
