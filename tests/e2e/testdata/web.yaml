apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {pod-security.kubernetes.io/enforce: privileged}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {greeting: from a ConfigMap}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: never-in-a-log}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 1
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: busybox:lab
          command:
            - sh
            - -c
            - hostname >/site/index.html; echo "serving as $HOSTNAME"; exec httpd -f -h /site
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: web, key: password}
          readinessProbe:
            httpGet: {path: /, port: 80}
            periodSeconds: 1
            failureThreshold: 10
          volumeMounts:
            - {name: site, mountPath: /site}
            - {name: config, mountPath: /config}
            - {name: secret, mountPath: /secret}
            - {name: tools, mountPath: /tools}
      volumes:
        - {name: site, emptyDir: {}}
        - {name: config, configMap: {name: web}}
        - {name: secret, secret: {secretName: web}}
        - {name: tools, hostPath: {path: /usr/local/bin}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  selector: {app: web}
  ports:
    - {port: 80, nodePort: 30080}
