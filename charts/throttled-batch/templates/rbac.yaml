{{- $role := ternary "Role" "ClusterRole" .Values.namespaced -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tb.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ .Release.Name }}-operator
  {{- if .Values.namespaced }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
  labels: {{- include "tb.labels" . | nindent 4 }}
rules:
  - apiGroups: [throttledbatch.io]
    resources: [throttledbatches]
    verbs: [get, list, watch]
  - apiGroups: [throttledbatch.io]
    resources: [throttledbatches/status]
    verbs: [patch]
  {{- if not .Values.namespaced }}
  - apiGroups: [throttledbatch.io]
    resources: [batchquotas]
    verbs: [list]
  - apiGroups: [throttledbatch.io]
    resources: [batchquotas/status]
    verbs: [patch]
  # For a quota's namespaceSelector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- end }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # For the checklist's count of neighbours.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  # To learn why a Job cannot create its pods.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ .Release.Name }}-operator
  {{- if .Values.namespaced }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
  labels: {{- include "tb.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ .Release.Name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
---
# For the election of the leader.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "tb.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "tb.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
