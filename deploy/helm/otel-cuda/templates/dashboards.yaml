{{- if (.Values.dashboards).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otel-cuda.name" . }}-dashboards
  namespace: {{ .Values.dashboards.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "otel-cuda.labels" . | fromYaml) (.Values.dashboards.labels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
