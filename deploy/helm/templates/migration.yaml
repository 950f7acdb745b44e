{{- $it := dict "root" . "part" "migration" "own" .Values.migration "urls" (list "TOOLQ_DATABASE_URL") "spec" (dict "restartPolicy" "Never") }}
{{- $_ := set $it "container" (dict "command" (list "toolq" "migrate" "--drain")) }}
apiVersion: batch/v1
kind: Job
metadata: {{- include "toolq.metadata" $it | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template: {{- include "toolq.pod" $it | nindent 4 }}
