# Generated from crd/src by `make generate`.
most: 2
names:
  - "[object.spec.?database.?secretRef.?name.orValue('')]"
  - "[object.spec.?database.?tls.?caSecretRef.?name.orValue('')]"
