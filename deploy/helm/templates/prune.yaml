{{- with .Values.prune.olderThan }}
{{- $it := dict "root" $ "part" "prune" "own" $.Values.prune "urls" (list "TOOLQ_DATABASE_URL" "TOOLQ_BROKER_URL") "spec" (dict "restartPolicy" "Never") }}
{{- $_ := set $it "container" (dict "command" (list "toolq" "prune" "--older-than" .)) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "toolq.metadata" $it | nindent 2 }}
spec:
  schedule: {{ quote $.Values.prune.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template: {{- include "toolq.pod" $it | nindent 8 }}
{{- end }}
