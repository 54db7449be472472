apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: router}
    spec:
      containers:
        - name: spola
          args: [up, --role, router]
