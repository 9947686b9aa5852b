# Fill a new column from another table (PostgreSQL). It stops after 1,000 rows: look, then remove maxRows.
apiVersion: throttledbatch.io/v1alpha1
kind: ThrottledBatch
metadata:
  name: backfill-country
spec:
  database:
    secretRef: {name: shop-db} # key url
  task:
    table: orders
    where: country IS NULL
    update:
      set: country = (SELECT country FROM customer WHERE customer.id = orders.customer_id)
  budget:
    rowsPerSecond: 5000
    maxRows: 1000
