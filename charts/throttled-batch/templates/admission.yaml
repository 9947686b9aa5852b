{{- /* The operator reads Secrets and creates Jobs for a spec's author, who must be allowed both. */}}
{{- if .Values.admissionPolicy.enabled }}
{{- $secrets := .Files.Get "secret-references.yaml" | fromYaml -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "tb.clusterName" . }}
  labels: {{- include "tb.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [throttledbatch.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [throttledbatches]
  matchConditions:
    # A command is an annotation, and needs only the right to patch.
    - name: writes-the-spec
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: secrets
      expression: >-
        ({{ join " + " $secrets.names }}).filter(name, name != '')
  validations:
    - expression: authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      message: the author of a ThrottledBatch must be allowed to create Jobs in its namespace
      reason: Forbidden
    {{- /* One check each, since three exceed the cost limit of an expression. */}}
    {{- range until (int $secrets.most) }}
    - expression: >-
        size(variables.secrets) <= {{ . }} ||
        authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.secrets[{{ . }}]).check('get').allowed()
      messageExpression: >-
        'the author of a ThrottledBatch must be allowed to get Secret ' + variables.secrets[{{ . }}]
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "tb.clusterName" . }}
  labels: {{- include "tb.labels" . | nindent 4 }}
spec:
  policyName: {{ include "tb.clusterName" . }}
  validationActions: [Deny]
  {{- if .Values.namespaced }}
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
  {{- end }}
{{- end }}
