{{- $job := include "tb.clusterName" . }}
{{- $metadata := include "tb.metadata" . | fromYaml }}
{{- $_ := merge $metadata.labels .Values.monitoring.labels }}
apiVersion: v1
kind: Service
metadata: {{- include "tb.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "tb.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{- include "tb.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      honorLabels: true # namespace is the batch's, not the operator's
      relabelings:
        - {targetLabel: job, replacement: {{ quote $job }}}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{- .Files.Get "monitoring/rules.yaml" | replace `job="throttled-batch"` (printf "job=%q" $job) | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  throttled-batch.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
