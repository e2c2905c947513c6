{{- define "otel-cuda.name" -}}
{{- $name := ternary .Release.Name (printf "%s-otel-cuda" .Release.Name) (contains "otel-cuda" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "otel-cuda.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "otel-cuda.name" .) -}}
{{- end -}}

{{- define "otel-cuda.selector" -}}
app.kubernetes.io/name: otel-cuda
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "otel-cuda.labels" -}}
{{ include "otel-cuda.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "otel-cuda.image" -}}
{{- $repository := required "Set image.repository. No image is published: build deploy/Dockerfile and push it to your own registry." .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Empty if there is no policy. */}}
{{- define "otel-cuda.policyConfigMap" -}}
{{- $policy := .Values.policy | default dict -}}
{{- if and $policy.inline $policy.existingConfigMap -}}
{{- fail "Set policy.inline or policy.existingConfigMap, not both." -}}
{{- else if $policy.inline -}}
{{ include "otel-cuda.name" . }}-policy
{{- else -}}
{{ $policy.existingConfigMap | default "" }}
{{- end -}}
{{- end -}}

{{- define "otel-cuda.policyKey" -}}
{{- .Values.policy.key | default "policy.yaml" -}}
{{- end -}}
