# Keeps a line for each visit, and answers with their number.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  serviceName: store
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000, runAsNonRoot: true}
      containers:
        - name: store
          image: {{ quote .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /site]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: script, mountPath: /site/cgi-bin}
            - {name: data, mountPath: /data}
      volumes:
        - name: script
          configMap: {name: store, defaultMode: 0755}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: store
data:
  index.cgi: |
    #!/bin/sh -e
    date >>/data/visits
    sync /data/visits /data
    printf 'Content-Type: text/plain\r\n\r\n%s\n' "$(wc -l </data/visits)"
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app: store}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
spec:
  podSelector:
    matchLabels: {app: store}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: front}
      ports:
        - port: http
