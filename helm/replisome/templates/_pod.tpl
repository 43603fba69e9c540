{{/* Each of these takes root and role. */}}

{{- define "replisome.podSpec" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
{{- $isWorker := ne .role "coordinator" -}}
{{- $hasGpu := and $isWorker (eq $values.device "cuda") -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- /* The last ten seconds are for the exit itself. */}}
terminationGracePeriodSeconds: {{ add $own.preStopSeconds $own.drainTimeoutSeconds 10 }}
securityContext: {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- if and $hasGpu $values.gpu.runtimeClassName }}
runtimeClassName: {{ quote $values.gpu.runtimeClassName }}
{{- end }}
{{- range $key, $value := pick $own "nodeSelector" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- $gpuToleration := dict "key" $values.gpu.resource "operator" "Exists" "effect" "NoSchedule" }}
{{- with $hasGpu | ternary (append $own.tolerations $gpuToleration) $own.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "replisome.roleSelector" . | nindent 8 }}
{{- $model := include "replisome.repository" .root }}
{{- $drafter := get ($values.draft | default dict) "name" | include "replisome.repositoryNamed" }}
{{- if and $isWorker (or $model $drafter) }}
initContainers:
  {{- if $model }}
  {{- $pull := dict "root" .root "role" .role "name" "pull" "repository" $model "revision" $values.model.revision }}
  - {{ include "replisome.pullContainer" $pull | indent 4 | trim }}
  {{- end }}
  {{- if $drafter }}
  {{- $pull := dict "root" .root "role" .role "name" "pull-drafter" "repository" $drafter }}
  - {{ include "replisome.pullContainer" $pull | indent 4 | trim }}
  {{- end }}
{{- end }}
containers:
  - {{ include "replisome.serveContainer" . | indent 4 | trim }}
volumes: {{- include "replisome.volumes" . | nindent 2 }}
{{- end }}

{{- define "replisome.commonToContainers" -}}
{{- $values := .root.Values -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default (print .root.Chart.AppVersion "-" $values.device)) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext: {{- toYaml $values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
command: [replisome]
{{- end }}

{{/* Also takes name, repository and revision. */}}
{{- define "replisome.pullContainer" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
name: {{ .name }}
{{ include "replisome.commonToContainers" . }}
args:
  - pull
  - --model={{ .repository }}
  {{- with .revision }}
  - --revision={{ . }}
  {{- end }}
env:
  - {name: HF_HOME, value: /cache}
  {{- with $values.model.hub.endpoint }}
  - {name: HF_ENDPOINT, value: {{ include "replisome.literal" . | toJson }}}
  {{- end }}
  {{- with $values.model.hub.tokenSecret }}
  - name: HF_TOKEN
    valueFrom:
      secretKeyRef: {name: {{ quote . }}, key: {{ quote $values.model.hub.tokenSecretKey }}}
  {{- end }}
  {{- with $own.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- /* A pod's needs are the larger of this container's and the next one's, so these add nothing. */}}
resources: {{- toYaml $own.resources | nindent 2 }}
volumeMounts:
  - {name: model-cache, mountPath: /cache}
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "replisome.serveContainer" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
{{- $isWorker := ne .role "coordinator" -}}
name: {{ .role }}
{{ include "replisome.commonToContainers" . }}
args: {{- include "replisome.serveArguments" . | nindent 2 }}
{{- if or $isWorker $own.extraEnv }}
env:
  {{- if $isWorker }}
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  - {name: HF_HOME, value: /cache}
  - {name: HF_HUB_OFFLINE, value: "1"}
  {{- end }}
  {{- with $own.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
ports:
  - {name: zmq, containerPort: {{ $isWorker | ternary 7411 7410 }}}
  - {name: http, containerPort: 8000}
{{- /* A process is live while it loads its model, and readiness restarts nothing, so a load may take any time. */}}
startupProbe:
  httpGet: {path: /v1/health/live, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ $isWorker | ternary (div $values.model.loadTimeoutSeconds 2) 60 }}
livenessProbe:
  httpGet: {path: /v1/health/live, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /v1/health/ready, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 3
{{- with $own.preStopSeconds }}
lifecycle:
  preStop:
    exec:
      command: [sleep, {{ int . | quote }}]
{{- end }}
{{- $resources := deepCopy $own.resources }}
{{- if and $isWorker (eq $values.device "cuda") }}
{{- $ranks := $own.tensorParallel | default 1 | int }}
{{- $resources = merge $resources (dict "limits" (dict $values.gpu.resource $ranks)) }}
{{- $gpus := get $resources.limits $values.gpu.resource | int }}
{{- if and (gt $ranks 1) (lt $gpus $ranks) }}
{{- fail (printf "%s.tensorParallel is %d, and its resources.limits allow %d of %s" .role $ranks $gpus $values.gpu.resource) }}
{{- end }}
{{- end }}
resources: {{- toYaml $resources | nindent 2 }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if include "replisome.sharedMemory" . }}
  - {name: shared-memory, mountPath: /dev/shm}
  {{- end }}
  {{- if $values.clusterKey.enabled }}
  - {name: cluster-key, mountPath: /etc/replisome/cluster, readOnly: true}
  {{- end }}
  {{- if $isWorker }}
  - {name: model-cache, mountPath: /cache, readOnly: true}
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- else if $values.apiKey.enabled }}
  - {name: api-key, mountPath: /etc/replisome/api, readOnly: true}
  {{- end }}
{{- end }}

{{/* The size of /dev/shm, if the pod needs its own. Ranks on the CPU share memory without it. */}}
{{- define "replisome.sharedMemory" -}}
{{- $own := get .root.Values .role -}}
{{- if and (eq .root.Values.device "cuda") (gt (int $own.tensorParallel) 1) -}}
{{ hasKey $own "sharedMemory" | ternary $own.sharedMemory "1Gi" }}
{{- end -}}
{{- end }}

{{- define "replisome.volumes" -}}
{{- $values := .root.Values -}}
{{- $cache := $values.modelCache -}}
- name: tmp
  emptyDir: {}
{{- with include "replisome.sharedMemory" . }}
- name: shared-memory
  emptyDir: {medium: Memory, sizeLimit: {{ quote . }}}
{{- end }}
{{- if $values.clusterKey.enabled }}
- name: cluster-key
  secret:
    secretName: {{ include "replisome.clusterKeySecret" .root | quote }}
    items: [{key: {{ quote $values.clusterKey.secretKey }}, path: key}]
    defaultMode: 0440
{{- end }}
{{- if ne .role "coordinator" }}
- name: model-cache
  {{- if eq $cache.type "emptyDir" }}
  emptyDir: {sizeLimit: {{ quote $cache.size }}}
  {{- else if eq $cache.type "hostPath" }}
  hostPath:
    path: {{ required "modelCache.type hostPath needs modelCache.hostPath" $cache.hostPath | toJson }}
    type: Directory
  {{- else if eq $cache.type "claim" }}
  persistentVolumeClaim: {claimName: {{ include "replisome.fullname" .root }}-model-cache}
  {{- else }}
  persistentVolumeClaim:
    claimName: {{ required "modelCache.type existingClaim needs modelCache.existingClaim" $cache.existingClaim | quote }}
  {{- end }}
{{- with $values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- else if $values.apiKey.enabled }}
- name: api-key
  secret:
    secretName: {{ include "replisome.apiKeySecret" .root | quote }}
    items: [{key: {{ quote $values.apiKey.secretKey }}, path: key}]
    defaultMode: 0440
{{- end }}
{{- end }}
