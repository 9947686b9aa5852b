# Generated from crd/src by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: batchquotas.throttledbatch.io
spec:
  group: throttledbatch.io
  names:
    kind: BatchQuota
    plural: batchquotas
    shortNames:
    - bq
    singular: batchquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.rowsPerSecond
      name: Limit
      type: integer
    - jsonPath: .status.rowsPerSecond
      name: Granted
      type: integer
    - jsonPath: .status.active
      name: Active
      type: integer
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .status.frozen
      name: Frozen
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits that all the selected batches share.
        properties:
          spec:
            description: Limits that all the selected batches share.
            properties:
              blackouts:
                description: Times at which the quota is frozen, by each database's clock.
                items:
                  properties:
                    end:
                      description: When it is over.
                      format: date-time
                      type: string
                    reason:
                      description: Shown in the status of the batches that it pauses.
                      maxLength: 200
                      type: string
                    start:
                      description: When it begins, such as `2027-11-26T00:00:00Z`.
                      format: date-time
                      type: string
                  required:
                  - end
                  - start
                  type: object
                  x-kubernetes-validations:
                  - message: a blackout must end after it starts
                    rule: self.start < self.end
                maxItems: 100
                type: array
              frozen:
                default: false
                description: Holds every selected batch at a rate of zero.
                type: boolean
              maxActive:
                description: How many may have shards at once. The others wait as `Pending`.
                format: int64
                maximum: 100000
                minimum: 1
                type: integer
              maxConnections:
                description: Connections of the active batches. Each counts one per shard, one for its supervisor and one per SQL guard.
                format: int64
                maximum: 100000
                minimum: 2
                type: integer
              namespaceSelector:
                description: Selects batches by the labels of their namespace. Empty or left out, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              rowsPerSecond:
                description: Rows changed per second, by all of them together.
                format: int64
                maximum: 1000000000
                minimum: 1
                type: integer
              selector:
                description: Selects batches by their own labels. Empty or left out, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
            type: object
          status:
            description: Who gets what.
            properties:
              active:
                default: 0
                description: How many batches hold a place.
                format: int64
                minimum: 0
                type: integer
              batches:
                default: []
                description: The first 200 batches that hold a place or wait for one.
                items:
                  properties:
                    active:
                      default: false
                      description: False while it waits for a place.
                      type: boolean
                    batch:
                      default: ""
                      description: Its namespace and name.
                      type: string
                    connections:
                      default: 0
                      description: The connections that it has, or waits for.
                      format: int64
                      minimum: 0
                      type: integer
                    priority:
                      default: 0
                      description: Its `spec.priority`.
                      format: int64
                      type: integer
                    rowsPerSecond:
                      default: 0
                      description: Its grant.
                      format: int64
                      minimum: 0
                      type: integer
                  type: object
                type: array
              connections:
                default: 0
                description: The connections counted for the active batches.
                format: int64
                minimum: 0
                type: integer
              frozen:
                default: false
                description: Whether `frozen` or a blackout is in force.
                type: boolean
              message:
                default: ""
                description: Why it is frozen, if it is.
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this describes.
                format: int64
                type: integer
              queued:
                default: 0
                description: How many wait for one.
                format: int64
                minimum: 0
                type: integer
              rowsPerSecond:
                default: 0
                description: The sum of the grants.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: BatchQuota
        type: object
    served: true
    storage: true
    subresources:
      status: {}
