apiVersion: apps/v1
kind: Deployment
metadata:
  name: watchdog
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: watchdog}
  template:
    metadata:
      labels: {app.kubernetes.io/name: spola, app.kubernetes.io/component: watchdog}
    spec:
      containers:
        - name: spola
          args: [up, --role, watchdog]
