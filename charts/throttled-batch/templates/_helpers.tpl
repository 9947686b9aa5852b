{{- define "tb.selector" -}}
app.kubernetes.io/name: throttled-batch
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "tb.labels" -}}
{{ include "tb.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Of an object in the release's namespace. */}}
{{- define "tb.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels: {{- include "tb.labels" . | nindent 2 }}
{{- end }}

{{/* For cluster-wide objects, of which each namespaced release has its own. */}}
{{- define "tb.clusterName" -}}
{{ .Release.Name }}{{ if .Values.namespaced }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "tb.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* In JSON, each with its address filled in. */}}
{{- define "tb.receivers" -}}
{{- $receivers := deepCopy .Values.notifications.receivers }}
{{- range $receivers }}{{ with .pagerDuty }}{{ $_ := set . "url" $.Values.notifications.pagerDutyUrl }}{{ end }}{{ end }}
{{- toJson $receivers }}
{{- end }}
