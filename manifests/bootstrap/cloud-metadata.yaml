# Lets each node find the namespaces whose pods may reach the cloud's metadata service.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appliance:cloud-metadata
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: appliance:cloud-metadata
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: appliance:cloud-metadata
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:appliance:overlay
