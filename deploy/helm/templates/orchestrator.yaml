{{- define "toolq.orchestratorContainer" -}}
command: [toolq, orchestrator, --host, 0.0.0.0, --port, "8000"]
{{ include "toolq.probes" (dict "port" 8000 "path" "/healthz" "seconds" 120) }}
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
# Requests still come for a moment after a pod is told to stop.
lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
{{- if .models }}
volumeMounts: [{name: models, mountPath: /etc/toolq, readOnly: true}]
{{- end }}
{{- end }}

{{- $own := .Values.orchestrator }}
{{- $it := dict "root" . "part" "orchestrator" "own" $own "replicas" $own.replicas "port" 8000 }}
{{- $_ := set $it "urls" (list "TOOLQ_DATABASE_URL" "TOOLQ_BROKER_URL") }}
{{- $_ := set $it "container" (include "toolq.orchestratorContainer" $own | fromYaml) }}
{{- if $own.models }}
{{- $_ := set $it "env" (dict "TOOLQ_MODELS_FILE" "/etc/toolq/models.toml") }}
{{- $_ := set $it "spec" (dict "volumes" (list (dict "name" "models" "configMap" (dict "name" (include "toolq.name" $it))))) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "toolq.metadata" $it | nindent 2 }}
data:
  models.toml: {{ toJson $own.models }}
---
{{- end }}
{{ include "toolq.deployment" $it }}
---
{{ include "toolq.service" $it }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "toolq.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "toolq.labels" $it | nindent 6 }}
{{- with .Values.metrics.secret }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "toolq.name" $it }}
  labels: {{ toJson $.Values.metrics.labels }}
spec:
  selector:
    matchLabels: {{- include "toolq.labels" $it | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      authorization: {credentials: {name: {{ quote . }}, key: key}}
{{- end }}
