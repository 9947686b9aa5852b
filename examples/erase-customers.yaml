# Erase the customers on a list, each with its rows in other tables, in one transaction.
apiVersion: throttledbatch.io/v1alpha1
kind: ThrottledBatch
metadata:
  name: erase-customers
spec:
  database:
    secretRef: {name: shop-db} # key url
  runId: 2027-01 # a new one for each list
  task:
    table: customer
    key: [id]
    where: id IN (SELECT customer_id FROM erasure_request)
    sql:
      statements:
        - DELETE FROM orders WHERE customer_id IN (:keys)
        - DELETE FROM customer WHERE id IN (:keys)
  budget:
    rowsPerSecond: 1000 # rows of orders count too
