text: one
kind: Validating
path: /configmaps
