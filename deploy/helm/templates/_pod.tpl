{{/* Each template here takes a dict with the chart's `root` and the `part` that it is for. */}}

{{- define "toolq.name" -}}
{{ .root.Release.Name | trunc 35 | trimSuffix "-" }}-{{ .part }}
{{- end }}

{{- define "toolq.labels" -}}
app.kubernetes.io/name: toolq
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "toolq.metadata" -}}
name: {{ include "toolq.name" . }}
labels: {{- include "toolq.labels" . | nindent 2 }}
{{- end }}

{{/* A pod. `own` is the part's values, `urls` are the addresses that it gets, and `container` and `spec` add fields. */}}
{{- define "toolq.pod" -}}
{{- $values := .root.Values }}
metadata:
  labels: {{- include "toolq.labels" . | nindent 4 }}
  {{- with .own.models }}
  annotations: {checksum/models: {{ sha256sum . | quote }}}
  {{- end }}
spec:
  {{- $spec := mergeOverwrite (include "toolq.podDefaults" . | fromYaml) (.spec | default dict) (deepCopy .own.pod) }}
  {{- toYaml $spec | nindent 2 }}
  containers:
    - name: toolq
      image: {{ .own.image | default $values.image | required "Set `image` to an image with toolq in it." | quote }}
      env:
        {{- range .urls }}
        - name: {{ . }}
          valueFrom: {secretKeyRef: {name: {{ $values.connectionsSecret | quote }}, key: {{ . }}}}
        {{- end }}
        {{- $env := mergeOverwrite (dict "TOOLQ_SHUTDOWN_SECONDS" $values.shutdownSeconds) $values.env (.own.env | default dict) (.env | default dict) }}
        {{- range $name, $value := $env }}
        - name: {{ $name | quote }}
          {{- /* As JSON, or Helm would write a large number with an exponent. */}}
          value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
        {{- end }}
      {{- with .own.secret }}
      envFrom: [{secretRef: {name: {{ quote . }}}}]
      {{- end }}
      resources: {{ toJson .own.resources }}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      {{- toYaml .container | nindent 6 }}
{{- end }}

{{- define "toolq.podDefaults" -}}
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
terminationGracePeriodSeconds: {{ add .root.Values.shutdownSeconds 20 }}
automountServiceAccountToken: false
# A Service's variables, such as FLOWER_PORT, would be read as settings.
enableServiceLinks: false
# The pod's first process then reaps the programs that a killed tool leaves.
shareProcessNamespace: true
securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
{{- end }}

{{/* The probes of a server that answers at `path` once it has started, which it must within `seconds`. */}}
{{- define "toolq.probes" -}}
ports: [{name: http, containerPort: {{ .port }}}]
startupProbe:
  httpGet: {path: {{ .path }}, port: http}
  periodSeconds: 2
  failureThreshold: {{ div .seconds 2 }}
livenessProbe:
  httpGet: {path: {{ .path }}, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{- define "toolq.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "toolq.metadata" . | nindent 2 }}
spec:
  selector: {{- include "toolq.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ .port }}, targetPort: http}]
{{- end }}

{{- define "toolq.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "toolq.metadata" . | nindent 2 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ .replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "toolq.labels" . | nindent 6 }}
  template: {{- include "toolq.pod" . | nindent 4 }}
{{- end }}
