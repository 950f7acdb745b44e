{{- range $group, $given := .Values.workers }}
{{- $own := mergeOverwrite (deepCopy $.Values.workerDefaults) $given }}
{{- if eq $own.secret $.Values.orchestrator.secret }}
{{- fail (printf "workers.%s.secret is the orchestrator's, so tools could read its keys. Give the group a Secret of its own." $group) }}
{{- end }}
{{- $args := concat $own.args (list "--concurrency" (toString $own.concurrency) "--host" "0.0.0.0" "--port" "8001") }}
{{- with $own.tools }}{{ $args = concat $args (list "--only" (join "," .)) }}{{ end }}
{{- $container := include "toolq.probes" (dict "port" 8001 "path" "/healthz" "seconds" $own.startupSeconds) | fromYaml }}
{{- $container = merge $container (dict "command" $own.command "args" $args "volumeMounts" $own.volumeMounts) }}
{{- $it := dict "root" $ "part" (printf "worker-%s" $group) "own" $own "container" $container }}
{{- $_ := set $it "urls" (list "TOOLQ_DATABASE_URL" "TOOLQ_BROKER_URL") }}
{{- if not $own.maxReplicas }}{{ $_ := set $it "replicas" $own.replicas }}{{ end }}
---
{{ include "toolq.deployment" $it }}
{{- if $own.maxReplicas }}
{{- $tools := join "|" $own.tools | required (printf "Set workers.%s.tools: KEDA scales on their calls." $group) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "toolq.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "toolq.name" $it }}}
  minReplicaCount: {{ $own.minReplicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ $.Values.metrics.prometheusUrl | required "Set metrics.prometheusUrl for KEDA." | quote }}
        threshold: {{ quote $own.concurrency }}
        {{- /* Every orchestrator reports the same figures. Running calls count, so that busy workers stay. */}}
        {{- $of := printf "{namespace=%q, service=%q, tool=~%q}" $.Release.Namespace (include "toolq.name" (dict "root" $ "part" "orchestrator")) $tools }}
        query: {{ printf "sum(max by (tool) (toolq_queue_depth%s)) + sum(max by (tool) (toolq_running_attempts%s))" $of $of | quote }}
{{- end }}
{{- end }}
