{{/* Keeps text from the kubelet, which would replace $(NAME) by a variable and $$ by $. */}}
{{- define "replisome.literal" -}}
{{ replace "$" "$$" . }}
{{- end }}

{{/* The Hugging Face repository that a model's name means, if it means one. */}}
{{- define "replisome.repositoryNamed" -}}
{{- if hasPrefix "evo2_" . | and (not (contains "/" .)) -}}
arcinstitute/{{ . }}
{{- else if contains "/" . | and (not (hasPrefix "/" .)) -}}
{{ . }}
{{- end -}}
{{- end }}

{{- define "replisome.repository" -}}
{{- $repository := include "replisome.repositoryNamed" .Values.model.name -}}
{{- if and .Values.model.revision (not $repository) -}}
{{- fail (printf "model.revision is for a model that is downloaded, and %q is not" .Values.model.name) -}}
{{- end -}}
{{ $repository }}
{{- end }}

{{/* A worker's arguments for the values of `draft`. */}}
{{- define "replisome.draftArguments" -}}
{{- if .name -}}
- {{ print "--draft=" .name | include "replisome.literal" | toJson }}
{{- else if or .config .tokens .fixed .relaxed -}}
{{- fail "the other values of draft need draft.name" -}}
{{- end }}
{{- with .config }}
- {{ print "--draft-config=" . | include "replisome.literal" | toJson }}
{{- end }}
{{- with .tokens }}
- --draft-tokens={{ int . }}
{{- end }}
{{- if .fixed }}
- --fixed-draft
{{- end }}
{{- end }}

{{/* To `serve`, a name means the main revision, so another is given by its folder in the cache. */}}
{{- define "replisome.model" -}}
{{- if .Values.model.revision -}}
/cache/hub/models--{{ include "replisome.repository" . | replace "/" "--" }}/snapshots/{{ .Values.model.revision }}
{{- else -}}
{{ .Values.model.name }}
{{- end -}}
{{- end }}

{{/* The arguments of `replisome`. Takes root and role. */}}
{{- define "replisome.serveArguments" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
{{- $isWorker := ne .role "coordinator" -}}
{{- $isIPv6 := eq $values.ipFamily "IPv6" -}}
{{- $anyHost := $isIPv6 | ternary "[::]" "0.0.0.0" -}}
- serve
- --role={{ .role }}
- --listen={{ $anyHost }}:{{ $isWorker | ternary 7411 7410 }}
- --http={{ $anyHost }}:8000
- --drain-timeout={{ int $own.drainTimeoutSeconds }}
- --log-format={{ $values.log.format }}
- --log-level={{ $values.log.level }}
{{- if $values.clusterKey.enabled }}
- --key-file=/etc/replisome/cluster/key
{{- end }}
{{- if and $values.apiKey.enabled (not $isWorker) }}
- --api-key-file=/etc/replisome/api/key
{{- end }}
{{- if not (and $values.clusterKey.enabled (or $isWorker $values.apiKey.enabled)) }}
- --insecure
{{- end }}
{{- if $isWorker }}
- --coordinator={{ include "replisome.coordinatorsAddress" .root }}
- --advertise={{ $isIPv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:7411
- --device={{ $values.device }}
- {{ print "--model=" (include "replisome.model" .root) | include "replisome.literal" | toJson }}
{{- with $values.model.config }}
- {{ print "--config=" . | include "replisome.literal" | toJson }}
{{- end }}
{{- range $key := list "precision" "fp8Layers" "fp4Layers" "fp8Recipe" "kvPrecision" }}
{{- with get $values.model $key }}
- {{ printf "--%s=%s" (lower (regexReplaceAll "[A-Z]" $key "-${0}")) (join "," .) | toJson }}
{{- end }}
{{- end }}
{{- with include "replisome.draftArguments" ($values.draft | default dict) }}
{{ . }}
{{- end }}
{{- with get ($values.draft | default dict) "relaxed" }}
{{- if $values.model.deterministic }}
{{- fail "draft.relaxed cannot be used with model.deterministic" }}
{{- end }}
{{- /* It would only change a prefill worker's arithmetic, and so stop the scoring runs that it serves. */}}
{{- if eq $.role "decode" }}
- --relaxed-topk={{ int .topk }}
- --relaxed-delta={{ .delta }}
{{- end }}
{{- end }}
{{- if $values.model.deterministic }}
- --deterministic
{{- end }}
{{- with $own.cacheSize }}
- --cache-size={{ . }}
{{- end }}
{{- if gt (int $own.tensorParallel) 1 }}
- --tensor-parallel={{ int $own.tensorParallel }}
{{- end }}
{{- end }}
{{- range $own.extraArgs }}
- {{ include "replisome.literal" . | toJson }}
{{- end }}
{{- end }}
