{{- with (.Values.policy).inline }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otel-cuda.policyConfigMap" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "otel-cuda.labels" $ | nindent 4 }}
data:
  {{- /* Text stays as it is, so that the agent's errors name its own lines. */}}
  {{- dict (include "otel-cuda.policyKey" $) (ternary . (toYaml .) (kindIs "string" .)) | toYaml | nindent 2 }}
{{- end }}
