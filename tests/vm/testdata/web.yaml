apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {pod-security.kubernetes.io/enforce: privileged}}
---
# web is on the agent, with a volume of the user's; client is on the server.
apiVersion: v1
kind: PersistentVolume
metadata: {name: site}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: /srv/site}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [agent-1]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: site}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: busybox:lab
          # As a container's first process, it ignores SIGTERM.
          command: [httpd, -f, -h, /site]
          ports: [{containerPort: 80, hostPort: 8080}]
          volumeMounts:
            - {name: site, mountPath: /site}
            - {name: site, mountPath: /page, subPath: index.html}
      volumes:
        - {name: site, persistentVolumeClaim: {claimName: site}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
    spec:
      nodeSelector: {kubernetes.io/hostname: server-1}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - {name: client, image: "busybox:lab", command: [sleep, "1000000"]}
