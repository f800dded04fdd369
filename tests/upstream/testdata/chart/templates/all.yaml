{{- $pair := genSelfSignedCert "guard" nil (list "guard.default.svc") 30 }}
apiVersion: example.test/v1
kind: Note
metadata: {name: first}
spec: {text: {{ .Values.text }}}
---
apiVersion: v1
kind: Secret
metadata: {name: guard-{{ .Values.text }}}
data: {crt: {{ b64enc $pair.Cert }}, key: {{ b64enc $pair.Key }}}
---
apiVersion: v1
kind: Service
metadata: {name: guard}
spec: {selector: {app: guard}, ports: [{port: 443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  selector: {matchLabels: {app: guard}}
  template:
    metadata: {labels: {app: guard}}
    spec:
      volumes: [{name: tls, secret: {secretName: guard-{{ .Values.text }}}}]
      containers:
        - name: webhook
          image: {{ .Values.image }}
          args: [webhook, --tls-cert-file=/tls/crt, --tls-private-key-file=/tls/key]
          env: [{name: TEXT, value: {{ .Values.text }}}]
          volumeMounts: [{name: tls, mountPath: /tls}]
          readinessProbe: {httpGet: {scheme: HTTPS, port: 443, path: /readyz}, periodSeconds: 2}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .Values.kind }}WebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    clientConfig:
      caBundle: {{ b64enc $pair.Cert }}
      service: {namespace: default, name: guard, path: {{ .Values.path }}}
