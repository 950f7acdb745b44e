{{- if .Values.flower.secret }}
{{- $container := include "toolq.probes" (dict "port" 5555 "path" "/healthcheck" "seconds" 120) | fromYaml }}
{{- $_ := set $container "command" (list "toolq" "flower" "--host" "0.0.0.0" "--port" "5555") }}
{{- $it := dict "root" . "part" "flower" "own" .Values.flower "replicas" 1 "port" 5555 "container" $container "urls" (list "TOOLQ_BROKER_URL") }}
{{ include "toolq.deployment" $it }}
---
{{ include "toolq.service" $it }}
{{- end }}
