# Faces the world, and grows with its load.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  selector:
    matchLabels: {app: front}
  template:
    metadata:
      labels: {app: front}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 1000, runAsNonRoot: true}
      containers:
        - name: front
          image: {{ quote .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /site]
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 20m}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 5
          volumeMounts:
            - {name: script, mountPath: /site/cgi-bin}
      volumes:
        - name: script
          configMap: {name: front, defaultMode: 0755}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: front
data:
  index.cgi: |
    #!/bin/sh
    if count=$(wget -qO- http://store/); then
      printf 'Content-Type: text/plain\r\n\r\nvisit %s\n' "$count"
    else
      printf 'Status: 502 Bad Gateway\r\n\r\nthe store gave no answer\n'
    fi
---
apiVersion: v1
kind: Service
metadata:
  name: front
spec:
  type: LoadBalancer
  selector: {app: front}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: front
spec:
  rules:
    - host: {{ quote .Values.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: front
                port: {name: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: front
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: front}
  maxReplicas: {{ int .Values.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
