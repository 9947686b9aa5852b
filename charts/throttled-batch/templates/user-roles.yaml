{{- /* Whoever has the built-in view, edit or admin role in a namespace gains these. */}}
{{- range $name, $role := dict
      "viewer" (dict "joins" "view" "verbs" "get, list, watch")
      "editor" (dict "joins" "edit" "verbs" "get, list, watch, create, update, patch, delete, deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tb.clusterName" $ }}-{{ $name }}
  labels:
    {{- include "tb.labels" $ | nindent 4 }}
    {{- if $.Values.admissionPolicy.enabled }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role.joins }}: "true"
    {{- end }}
rules:
  - apiGroups: [throttledbatch.io]
    resources: [throttledbatches]
    verbs: [{{ $role.verbs }}]
{{- end }}
